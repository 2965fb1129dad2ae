//! The few parts of hwloc 2's interface that we use.

use std::{
    ffi::{c_int, c_uint, c_ulong, c_void},
    iter, ptr,
};

use crate::Cpu;

const PACKAGE: c_uint = 1;
const CORE: c_uint = 2;
const PU: c_uint = 3;
const L3CACHE: c_uint = 6;
const KEEP_ALL: c_uint = 0;
const KEEP_NONE: c_uint = 1;
/// Leave the binding alone, and skip distances, memory attributes and CPU kinds. The lowest bit skips the
/// cpuset too, which the caller's affinity already reflects.
const FLAGS: c_ulong = 0b1111 << 6 | 1;

/// The start of `struct hwloc_obj`.
#[repr(C)]
struct Object {
    kind: c_uint,
    subtype: *const c_void,
    os_index: c_uint,
    name: *const c_void,
    total_memory: u64,
    attributes: *const c_void,
    depth: c_int,
    logical_index: c_uint,
    next_cousin: Option<&'static Object>,
    previous_cousin: *const c_void,
    parent: Option<&'static Object>,
    sibling_rank: c_uint,
    siblings: [*const c_void; 2],
    arity: c_uint,
    children: [*const c_void; 3],
    symmetric_subtree: c_int,
    memory_arity: c_uint,
}

#[link(name = "hwloc")]
unsafe extern "C" {
    fn hwloc_topology_init(topology: *mut *mut c_void) -> c_int;
    fn hwloc_topology_set_flags(topology: *mut c_void, flags: c_ulong) -> c_int;
    fn hwloc_topology_set_cache_types_filter(topology: *mut c_void, filter: c_uint) -> c_int;
    fn hwloc_topology_load(topology: *mut c_void) -> c_int;
    fn hwloc_get_type_depth(topology: *mut c_void, kind: c_uint) -> c_int;
    fn hwloc_get_obj_by_depth(topology: *mut c_void, depth: c_int, index: c_uint) -> Option<&'static Object>;
}

/// Every hardware thread that is known to lie in a core. Caches take most of the time, so they are optional.
pub fn cpus(caches: bool) -> Vec<Cpu> {
    let mut topology = ptr::null_mut();
    // SAFETY: the calls come in hwloc's order. The topology is never destroyed, so its objects are static.
    let first = unsafe {
        let loaded = hwloc_topology_init(&mut topology) == 0
            && hwloc_topology_set_flags(topology, FLAGS) == 0
            && hwloc_topology_set_cache_types_filter(topology, if caches { KEEP_ALL } else { KEEP_NONE })
                == 0
            && hwloc_topology_load(topology) == 0;
        if loaded { hwloc_get_obj_by_depth(topology, hwloc_get_type_depth(topology, PU), 0) } else { None }
    };
    iter::successors(first, |thread| thread.next_cousin).filter_map(describe).collect()
}

fn describe(thread: &'static Object) -> Option<Cpu> {
    let above = |wanted: fn(&Object) -> bool| {
        let found = iter::successors(thread.parent, |object| object.parent).find(|object| wanted(object));
        found.map(|object| ptr::from_ref(object).addr())
    };
    let package = above(|object| object.kind == PACKAGE).unwrap_or(0);
    Some([
        thread.os_index as usize,
        above(|object| object.kind == CORE)?,
        above(|object| object.kind == L3CACHE).unwrap_or(package),
        above(|object| object.memory_arity > 0).unwrap_or(package),
        package,
    ])
}
