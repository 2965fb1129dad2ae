//! What a Fortran layer needs of the library: a record of its compiler, and a way to raise its errors.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::base::*;
use crate::info::{self, Info};
use crate::{ensure, errhandler, error};

static PROPERTIES: Global<OnceCell<Rc<Info>>> = Global(OnceCell::new());
/// The bytes of `.TRUE.` and `.FALSE.`, for each size of `LOGICAL`.
static BOOLEANS: Global<RefCell<BTreeMap<usize, [Vec<u8>; 2]>>> = Global(RefCell::new(BTreeMap::new()));

/// Calls the error handler as `function` would have.
pub fn refuse_buffer<T: Owns>(function: &[u8], reason: &[u8], owner: Handle<T>) -> Result<()> {
    let error = error!(Buffer, "{}", String::from_utf8_lossy(reason));
    errhandler::raise(&String::from_utf8_lossy(function), error.clone(), owner.owner());
    Err(error)
}

pub fn set_fortran_info(info: Rc<Info>) -> Result<()> {
    PROPERTIES.set(info::dup(info)?).map_err(|_| error!(Abi, "the Fortran properties have been set already"))
}

pub fn get_fortran_info() -> Result<Option<Rc<Info>>> {
    PROPERTIES.get().cloned().map(info::dup).transpose()
}

pub fn set_fortran_booleans(logical_size: usize, yes: Input<u8>, no: Input<u8>) -> Result<()> {
    ensure!(logical_size.is_power_of_two() && logical_size <= 16, Arg, "no LOGICAL has {logical_size} bytes");
    let values = [yes.take(logical_size)?, no.take(logical_size)?];
    ensure!(
        !BOOLEANS.borrow().contains_key(&logical_size),
        Abi,
        "the values of that LOGICAL have been set already"
    );
    BOOLEANS.borrow_mut().insert(logical_size, values);
    Ok(())
}

pub fn get_fortran_booleans(logical_size: usize, yes: Output<u8>, no: Output<u8>) -> Result<bool> {
    let Some(values) = BOOLEANS.borrow().get(&logical_size).cloned() else { return Ok(false) };
    [yes, no].iter().zip(values).try_for_each(|(output, bytes)| output.fill(bytes)).map(|()| true)
}
