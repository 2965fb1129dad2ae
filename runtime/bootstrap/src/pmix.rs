//! The PMIx client, for `srun --mpi=pmix`. It loads the site's library, which must match the site's server.
//!
//! The declarations are those of the PMIx standard's ABI, unchanged since version 2.

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    os::unix::ffi::OsStrExt,
    ptr,
};

use crate::{
    Error, Result, process,
    store::{self, Store},
};

const SUCCESS: c_int = 0;
const WILDCARD: u32 = u32::MAX - 1;
const SCOPE_GLOBAL: u8 = 3;
const BOOL: u16 = 1;
const STRING: u16 = 3;
const UINT32: u16 = 14;

#[derive(Clone, Copy)]
#[repr(C)]
struct Proc {
    namespace: [u8; 256],
    rank: u32,
}

#[repr(C)]
struct Value {
    kind: u16,
    /// A union, which we read and write only through its first word. Both our architectures are little-endian.
    data: [usize; 3],
}

#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

pub struct Pmix {
    me: Proc,
    put: unsafe extern "C" fn(u8, *const c_char, *const Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const Proc, usize, *const Info, usize) -> c_int,
    get: unsafe extern "C" fn(*const Proc, *const c_char, *const Info, usize, *mut *mut Value) -> c_int,
    abort: unsafe extern "C" fn(c_int, *const c_char, *const Proc, usize) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
}

enum Found {
    Text(String),
    Number(u32),
    Nothing,
}

impl Pmix {
    pub fn connect() -> Result<Pmix> {
        let setting = lockstep_settings::PMIX_LIBRARY;
        let path = setting.get().map_err(|error| Error(error.to_string()))?;
        let unusable = || {
            Error(format!(
                "the launcher offers PMIx, but its library cannot be loaded: {}\n\
                 help: set {} to the site's libpmix.so, or use `srun --mpi=pmi2`",
                loader_error(),
                setting.name()
            ))
        };
        let path = c_string(path.as_os_str().as_bytes());
        // SAFETY: the path is a C string. The library's plug-ins need its symbols, and it is never unloaded.
        let library = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) };
        if library.is_null() {
            return Err(unusable());
        }
        // SAFETY: each function has the type that the standard gives it, and `PMIx_Init` fills in a `Proc`.
        unsafe {
            let mut pmix = Pmix {
                me: Proc { namespace: [0; _], rank: 0 },
                put: function(library, c"PMIx_Put").ok_or_else(unusable)?,
                commit: function(library, c"PMIx_Commit").ok_or_else(unusable)?,
                fence: function(library, c"PMIx_Fence").ok_or_else(unusable)?,
                get: function(library, c"PMIx_Get").ok_or_else(unusable)?,
                abort: function(library, c"PMIx_Abort").ok_or_else(unusable)?,
                finalize: function(library, c"PMIx_Finalize").ok_or_else(unusable)?,
            };
            let init: unsafe extern "C" fn(*mut Proc, *const Info, usize) -> c_int =
                function(library, c"PMIx_Init").ok_or_else(unusable)?;
            check("PMIx_Init", init(&mut pmix.me, ptr::null(), 0))?;
            Ok(pmix)
        }
    }

    pub fn rank(&self) -> u32 {
        self.me.rank
    }

    pub fn size(&self) -> Result<u32> {
        match self.find(WILDCARD, c"pmix.job.size") {
            Found::Number(size) if self.me.rank < size && size <= lockstep_pmi::MAX_RANKS => Ok(size),
            _ => Err(Error("the launcher's PMIx server gave no valid job size".into())),
        }
    }

    pub fn app_number(&self) -> u32 {
        match self.find(self.me.rank, c"pmix.appnum") {
            Found::Number(number) => number,
            _ => 0,
        }
    }

    fn find(&self, rank: u32, key: &CStr) -> Found {
        let mut value = ptr::null_mut();
        // SAFETY: the arguments outlive the call. On success the value, and a string in it, are ours to free.
        unsafe {
            if (self.get)(&Proc { rank, ..self.me }, key.as_ptr(), ptr::null(), 0, &mut value) != SUCCESS {
                return Found::Nothing;
            }
            let found = match (*value).kind {
                UINT32 => Found::Number((&raw const (*value).data).cast::<u32>().read()),
                STRING => {
                    let text = (*value).data[0] as *mut c_char;
                    let found = Found::Text(CStr::from_ptr(text).to_string_lossy().into());
                    libc::free(text.cast());
                    found
                }
                _ => Found::Nothing,
            };
            libc::free(value.cast());
            found
        }
    }
}

impl Store for Pmix {
    fn put(&self, key: &str, value: &str) -> Result<()> {
        let (key, text) = (c_string(key.as_bytes()), c_string(value.as_bytes()));
        let value = Value { kind: STRING, data: [text.as_ptr() as usize, 0, 0] };
        // SAFETY: the library copies the key and the value.
        check("PMIx_Put", unsafe { (self.put)(SCOPE_GLOBAL, key.as_ptr(), &value) })
    }

    fn fence(&self) -> Result<()> {
        let mut collect = Info { key: [0; _], flags: 0, value: Value { kind: BOOL, data: [1, 0, 0] } };
        collect.key[..12].copy_from_slice(b"pmix.collect");
        // SAFETY: no list of processes means the whole job, and there is one `Info`.
        unsafe {
            check("PMIx_Commit", (self.commit)())?;
            check("PMIx_Fence", (self.fence)(ptr::null(), 0, &collect, 1))
        }
    }

    fn get(&self, rank: u32, key: &str) -> Result<Option<String>> {
        Ok(match self.find(rank, &c_string(key.as_bytes())) {
            Found::Text(text) => Some(text),
            _ => None,
        })
    }

    fn abort(&self, status: u8, message: &str) {
        store::show(message);
        process::wait_until_stderr_is_read();
        // SAFETY: no list of processes means the whole job.
        unsafe { (self.abort)(status.into(), c"".as_ptr(), ptr::null(), 0) };
    }

    fn finalize(&self) -> Result<()> {
        // SAFETY: there is no `Info`.
        check("PMIx_Finalize", unsafe { (self.finalize)(ptr::null(), 0) })
    }
}

/// # Safety
/// `library` came from `dlopen`, and `F` is the type of a pointer to the named function.
unsafe fn function<F>(library: *mut c_void, name: &CStr) -> Option<F> {
    // SAFETY: as the caller promises.
    unsafe {
        let address = libc::dlsym(library, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

fn loader_error() -> String {
    // SAFETY: `dlerror` gives null, or a string that lasts until this thread next calls the loader.
    unsafe { libc::dlerror().as_ref().map(|text| CStr::from_ptr(text).to_string_lossy().into()) }
        .unwrap_or_default()
}

fn c_string(bytes: &[u8]) -> CString {
    CString::new(bytes).expect("keys, hexadecimal and variables hold no zero byte")
}

fn check(call: &str, status: c_int) -> Result<()> {
    if status == SUCCESS {
        return Ok(());
    }
    Err(Error(format!("{call} failed with status {status}\nhelp: try `srun --mpi=pmi2`")))
}
