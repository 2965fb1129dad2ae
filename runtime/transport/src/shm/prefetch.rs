//! Hints that start a cache line on its way between cores early. They never fault.

use std::arch::asm;

#[inline(always)]
pub fn for_reading<T>(address: *const T) {
    // SAFETY: a hint has no effect that a program can see.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("prefetcht0 [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("prfm pldl1keep, [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags));
    }
}

#[inline(always)]
pub fn for_writing<T>(address: *const T) {
    // SAFETY: as above. An x86_64 that predates the instruction ignores it.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("prefetchw [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("prfm pstl1keep, [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags));
    }
}
