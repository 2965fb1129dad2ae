//! Views: which of a file's bytes a rank sees, and in what representation.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use lockstep_datatype::{Datatype, Layout, Runs, TooLarge};

use super::{AccessMode, File};
use crate::base::*;
use crate::datatype::{self, Type};
use crate::info::{self, Info};
use crate::{ensure, error};

const MAX_DATAREP: usize = 128;
const EXTERNAL32: &[u8] = b"external32";
/// The application's own representations, all of which are native under another name.
static REGISTERED: Global<RefCell<Vec<Vec<u8>>>> = Global(RefCell::new(Vec::new()));

fn is_known(datarep: &[u8]) -> bool {
    [b"native", b"NATIVE", &b"internal"[..], EXTERNAL32].contains(&datarep)
        || REGISTERED.borrow().iter().any(|name| name == datarep)
}

#[derive(Clone, Copy)]
pub enum Displacement {
    At(i64),
    Current,
}

pub(super) struct View {
    displacement: usize,
    etype: Rc<Type>,
    filetype: Rc<Type>,
    datarep: Vec<u8>,
    /// The filetype as it lies in the file, and how far apart its copies are.
    tile: (Layout, isize),
}

/// A datatype's layout and extent in a file.
fn in_file(datatype: &Datatype, datarep: &[u8]) -> Result<(Layout, isize)> {
    let (size, external) = (datatype.size(), datatype.external_size());
    if datarep != EXTERNAL32 || size == external {
        return Ok((datatype.layout().clone(), datatype.extent()));
    }
    let is_dense = datatype.layout().as_run() == Some(0) && datatype.extent() == size as isize;
    ensure!(
        is_dense,
        UnsupportedDatarep,
        "an external32 filetype with gaps cannot hold long or wchar_t; use a type of fixed size"
    );
    Ok((Layout::run(0, external), external as isize))
}

fn ensure_ordered(datatype: &Datatype, name: &str, may_overlap: bool) -> Result<()> {
    let (mut floor, mut is_ordered) = (0, true);
    datatype.layout().walk(0..datatype.size(), &mut |Runs { offset, len, count, stride }| {
        let least_step = if may_overlap { 0 } else { len as isize };
        is_ordered &= offset >= floor && (count == 1 || stride >= least_step);
        floor = offset + (count as isize - 1) * stride + least_step;
    });
    ensure!(
        is_ordered,
        Io,
        "{name} has displacements that are negative, decrease, or overlap in a file that can be written"
    );
    Ok(())
}

impl View {
    pub fn of_bytes() -> Result<Self> {
        let byte = const { Handle::<Type>::named("MPI_BYTE") }.builtin()?;
        Self::new(0, Rc::clone(&byte), byte, b"native")
    }

    fn new(displacement: usize, etype: Rc<Type>, filetype: Rc<Type>, datarep: &[u8]) -> Result<Self> {
        ensure!(
            is_known(datarep),
            UnsupportedDatarep,
            "datarep is `{}`; use native or external32",
            datarep.escape_ascii()
        );
        ensure!(
            filetype.size_of(1)?.is_multiple_of(etype.size_of(1)?),
            Type,
            "filetype is not made of whole etypes"
        );
        let tile = in_file(&filetype.map, datarep)?;
        ensure!(tile.1 >= 0, Io, "filetype has a negative extent");
        Ok(Self { displacement, etype, filetype, datarep: datarep.into(), tile })
    }

    pub fn is_external(&self) -> bool {
        self.datarep == EXTERNAL32
    }

    /// The bytes that one copy of a datatype takes in the file.
    pub fn size_of(&self, datatype: &Datatype) -> usize {
        if self.is_external() { datatype.external_size() } else { datatype.size() }
    }

    /// Bytes in a step of the position.
    pub fn unit(&self) -> usize {
        self.size_of(&self.etype.map).max(1)
    }

    pub fn is_empty(&self) -> bool {
        self.tile.0.size() == 0
    }

    /// Where, in the file, `len` visible bytes from a position are.
    pub fn locate(&self, position: usize, len: usize) -> Result<(Layout, Range<usize>)> {
        let start = position.checked_mul(self.unit()).ok_or(TooLarge)?;
        let end = start.checked_add(len).ok_or(TooLarge)?;
        let tiles = end.div_ceil(self.tile.0.size().max(1));
        let reach = (tiles as i128 + 1) * (self.tile.1 as i128).max(self.tile.0.size() as i128)
            + self.displacement as i128;
        ensure!(reach <= i64::MAX.into(), Arg, "the access would end past the largest file offset");
        Ok((self.tile.0.repeat(tiles, self.tile.1).shifted(self.displacement as isize), start..end))
    }

    fn byte_offset(&self, position: usize) -> Result<usize> {
        if self.is_empty() {
            return Ok(self.displacement);
        }
        let (layout, byte) = self.locate(position, 1)?;
        Ok(layout.runs(byte)[0].offset as usize)
    }

    /// The first position at or past the end of a file of `size` bytes.
    pub fn end(&self, size: usize) -> usize {
        let (mut inside, mut past) = (0, if self.is_empty() { 0 } else { size });
        while inside < past {
            let middle = inside.midpoint(past);
            if self.byte_offset(middle).is_ok_and(|offset| offset < size) {
                inside = middle + 1
            } else {
                past = middle
            }
        }
        past
    }
}

impl File {
    pub(super) fn view(&self) -> Rc<View> {
        Rc::clone(&self.view.borrow())
    }
}

pub fn set_view(
    fh: Rc<File>,
    disp: Displacement,
    etype: Rc<Type>,
    filetype: Rc<Type>,
    datarep: &[u8],
    info: Option<Rc<Info>>,
) -> Result<()> {
    let displacement = match (disp, fh.mode.contains(AccessMode::SEQUENTIAL)) {
        (Displacement::At(bytes @ 0..), false) => bytes as usize,
        (Displacement::Current, true) => {
            crate::collective::synchronize(&fh.comm);
            fh.view().byte_offset(fh.shared_position.add(0)?)?
        }
        (_, false) => return Err(error!(Arg, "disp must not be negative")),
        (_, true) => return Err(error!(Arg, "disp must be MPI_DISPLACEMENT_CURRENT for a sequential file")),
    };
    let may_overlap = fh.mode.contains(AccessMode::RDONLY);
    let ordered = ensure_ordered(&etype.map, "etype", may_overlap).and(ensure_ordered(
        &filetype.map,
        "filetype",
        may_overlap,
    ));
    let view = ordered.and_then(|()| View::new(displacement, etype, filetype, datarep));
    fh.set_shared_position(|| Ok(0))?;
    fh.view.replace(Rc::new(view?));
    fh.position.set(0);
    info::set_hints(fh, info)
}

pub fn get_view(fh: Rc<File>, datarep: TextOut) -> Result<(usize, Rc<Type>, Rc<Type>)> {
    let view = fh.view();
    let copy = |datatype: &Rc<Type>| {
        if datatype.is_predefined() { Ok(Rc::clone(datatype)) } else { datatype::dup(Rc::clone(datatype)) }
    };
    datarep.put(&view.datarep, MAX_DATAREP)?;
    Ok((view.displacement, copy(&view.etype)?, copy(&view.filetype)?))
}

pub fn get_byte_offset(fh: Rc<File>, offset: usize) -> Result<usize> {
    fh.view().byte_offset(offset)
}

pub fn get_type_extent(fh: Rc<File>, datatype: Rc<Type>) -> Result<isize> {
    Ok(in_file(&datatype.map, &fh.view().datarep)?.1)
}

pub fn register_datarep(
    datarep: &[u8],
    read_conversion: Opaque,
    write_conversion: Opaque,
    extent_function: Opaque,
) -> Result<()> {
    let register = || {
        ensure!(
            (1..MAX_DATAREP).contains(&datarep.len()),
            Arg,
            "datarep must have 1 to {} characters",
            MAX_DATAREP - 1
        );
        ensure!(
            !is_known(datarep),
            DupDatarep,
            "a representation is called `{}` already",
            datarep.escape_ascii()
        );
        ensure!(
            read_conversion.is_null() && write_conversion.is_null(),
            Conversion,
            "conversion functions are not supported; use external32"
        );
        ensure!(!extent_function.is_null(), Arg, "dtype_file_extent_fn is a null pointer");
        REGISTERED.borrow_mut().push(datarep.into());
        Ok(())
    };
    register().map_err(|error: Error| error.owned_by(File::stand_in()))
}
