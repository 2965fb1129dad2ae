//! The application's buffers, checked.

use std::rc::Rc;

use lockstep_datatype::{Buffer, Memory};

use super::{Address, Result};
use crate::datatype::Type;
use crate::{ensure, error};

/// A buffer, count and datatype, as given.
pub type Data = (Address, usize, Rc<Type>);

/// [`Data`] that matters only on some ranks, or only if it is not `MPI_IN_PLACE`.
pub type LazyData = (Address, Result<usize>, Result<Rc<Type>>);

#[derive(Clone)]
pub(crate) struct Operand {
    address: *mut u8,
    count: usize,
    pub datatype: Rc<Type>,
}

impl Address {
    #[inline(always)]
    pub(crate) fn pointer(self) -> Result<*mut u8> {
        match self {
            Self::At(pointer) => Ok(pointer),
            Self::InPlace => Err(error!(Buffer, "MPI_IN_PLACE is not allowed for this buffer")),
            Self::Automatic => Err(error!(Buffer, "MPI_BUFFER_AUTOMATIC is only for attaching")),
        }
    }

    /// The address so many bytes on.
    pub(crate) fn shifted(self, bytes: isize) -> Self {
        if let Self::At(pointer) = self { Self::At(pointer.wrapping_offset(bytes)) } else { self }
    }
}

impl Operand {
    #[inline(always)]
    pub fn new((address, count, datatype): Data) -> Result<Self> {
        let address = address.pointer()?;
        let size = datatype.size_of(count)?;
        // `MPI_BOTTOM` is null too, but goes with absolute displacements.
        ensure!(
            !address.is_null() || size == 0 || datatype.map.true_bounds().0 != 0,
            Buffer,
            "the buffer is a null pointer"
        );
        Ok(Self { address, count, datatype })
    }

    #[inline(always)]
    pub fn buffer(&self) -> Buffer<'_> {
        // SAFETY: the standard has the application lend us its buffer until the operation completes.
        unsafe { Buffer::new(self.address, self.count, &self.datatype.map) }
    }

    #[inline(always)]
    pub fn memory(&self) -> Memory {
        self.buffer().memory()
    }
}
