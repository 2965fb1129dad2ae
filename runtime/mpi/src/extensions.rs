//! Those of MPICH's extensions that prebuilt programs import.

use crate::base::Result;
use crate::error;

/// Device buffers are not supported, of any maker.
pub fn supports_device() -> i32 {
    0
}

pub fn gpu_query_support() -> Result<bool> {
    Ok(false)
}

pub fn enqueue() -> Result<()> {
    Err(error!(
        UnsupportedOperation,
        "Lockstep has no GPU streams; use the plain call, with a buffer on the host"
    ))
}
