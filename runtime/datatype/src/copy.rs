//! Copying one run of bytes.

use std::mem::MaybeUninit;

use multiversion::multiversion;

/// From here on, the C library's copy, which bypasses the caches, is the faster.
const LARGER_THAN_CACHES: usize = 16 << 20;

/// `memmove`, without the call for the short lengths that latency depends on.
///
/// # Safety
/// Both sides must hold `len` bytes.
#[inline(always)]
pub unsafe fn copy(from: *const u8, into: *mut u8, len: usize) {
    // SAFETY: the caller's promise; each arm's `N` is at most `len`.
    unsafe {
        match len {
            8..16 => both_ends::<8>(from, into, len),
            4..8 => both_ends::<4>(from, into, len),
            16..=32 => both_ends::<16>(from, into, len),
            0 => {}
            1..4 | 33..=1024 => std::ptr::copy(from, into, len),
            _ => copy_long(from, into, len),
        }
    }
}

/// Covers any length from `N` to `2 * N` with two moves that may overlap.
///
/// # Safety
/// As for [`copy`], and `N <= len`.
#[inline(always)]
unsafe fn both_ends<const N: usize>(from: *const u8, into: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        let (first, last) = (
            from.cast::<MaybeUninit<[u8; N]>>().read(),
            from.add(len - N).cast::<MaybeUninit<[u8; N]>>().read(),
        );
        into.cast::<MaybeUninit<[u8; N]>>().write(first);
        into.add(len - N).cast::<MaybeUninit<[u8; N]>>().write(last);
    }
}

/// The C library would use `rep movsb`, which on AMD processors is several times slower than vector
/// moves when the bytes are in another core's cache, or the two sides are not aligned alike.
///
/// # Safety
/// As for [`copy`], and `len` is at least a line.
#[multiversion(targets("x86_64+avx2"))]
unsafe fn copy_long(from: *const u8, into: *mut u8, len: usize) {
    const LINE: usize = 64;
    // SAFETY: the caller's promise; every line lies within `len`.
    unsafe {
        if !cfg!(target_arch = "x86_64")
            || len >= LARGER_THAN_CACHES
            || from.addr().abs_diff(into.addr()) < len
        {
            return std::ptr::copy(from, into, len);
        }
        let line = |at: usize| std::ptr::copy_nonoverlapping(from.add(at), into.add(at), LINE);
        line(0);
        let mut at = LINE - into.addr() % LINE;
        while at < len - LINE {
            line(at);
            // Keeps the compiler from turning the loop back into a call.
            std::arch::asm!("", options(nostack, preserves_flags));
            at += LINE;
        }
        line(len - LINE);
    }
}

#[test]
fn copies_exactly_the_bytes_asked_for() {
    let from: Vec<u8> = (0..3000).map(|at| (at % 251) as u8 + 1).collect();
    for (len, skew) in (0..70).chain(1020..1160).flat_map(|len| (0..70).map(move |skew| (len, skew))) {
        let mut into = vec![0; 3000];
        // SAFETY: both vectors are long enough.
        unsafe { copy(from.as_ptr(), into.as_mut_ptr().add(skew), len) };
        assert!(
            into == [&vec![0; skew], &from[..len], &vec![0; 3000 - skew - len]].concat(),
            "{len} bytes at {skew}"
        );
    }
}
