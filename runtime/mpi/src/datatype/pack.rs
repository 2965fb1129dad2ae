//! Packing into the application's own byte buffers.

use std::rc::Rc;

use lockstep_datatype::{Memory, TooLarge, external32};

use super::Type;
use crate::base::*;
use crate::comm::Comm;
use crate::ensure;

/// A byte buffer, and its size.
type Bytes = (Address, usize);

/// The next `len` bytes. Moves `position` past them.
fn advance((address, size): Bytes, position: &mut usize, len: usize) -> Result<Memory> {
    ensure!(
        len <= size.saturating_sub(*position),
        Truncate,
        "{len} bytes at position {position} do not fit in a buffer of {size}"
    );
    let start = address.pointer()?;
    ensure!(!start.is_null() || len == 0, Buffer, "the packed buffer is a null pointer");
    let start = start.wrapping_add(std::mem::replace(position, *position + len));
    // SAFETY: the application says that the buffer has `size` bytes.
    Ok(unsafe { Memory::of(std::ptr::slice_from_raw_parts(start, len)) })
}

pub fn pack(data: Data, packed: Bytes, position: &mut usize, comm: Rc<Comm>) -> Result<()> {
    let data = comm.operand(data)?.memory();
    advance(packed, position, data.len()).map(|room| room.copy_from(&data))
}

pub fn unpack(packed: Bytes, position: &mut usize, data: Data, comm: Rc<Comm>) -> Result<()> {
    let data = comm.operand(data)?.memory();
    advance(packed, position, data.len()).map(|bytes| data.copy_from(&bytes))
}

pub fn pack_size(count: usize, datatype: Rc<Type>, _: Rc<Comm>) -> Result<usize> {
    datatype.size_of(count)
}

pub fn pack_external_size(datarep: &[u8], count: usize, datatype: Rc<Type>) -> Result<usize> {
    ensure!(
        datarep == b"external32",
        UnsupportedDatarep,
        "datarep is `{}`, but must be `external32`",
        datarep.escape_ascii()
    );
    Ok(datatype.map.external_size().checked_mul(count).ok_or(TooLarge)?)
}

pub fn pack_external(datarep: &[u8], data: Data, packed: Bytes, position: &mut usize) -> Result<()> {
    let (len, data) = (pack_external_size(datarep, data.1, Rc::clone(&data.2))?, Operand::new(data)?);
    advance(packed, position, len)
        .map(|room| room.write(0, &external32::encode(&data.datatype.map, &data.memory().to_vec())))
}

pub fn unpack_external(datarep: &[u8], packed: Bytes, position: &mut usize, data: Data) -> Result<()> {
    let (len, data) = (pack_external_size(datarep, data.1, Rc::clone(&data.2))?, Operand::new(data)?);
    advance(packed, position, len)
        .map(|bytes| data.memory().write(0, &external32::decode(&data.datatype.map, &bytes.to_vec())))
}
