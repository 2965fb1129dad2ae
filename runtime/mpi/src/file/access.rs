//! Reading and writing, from each kind of position and in each form.
//!
//! A nonblocking or split call does its work at once.

use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use lockstep_datatype::{Layout, Memory, external32};

use super::view::View;
use super::{AccessMode, File, failure};
use crate::base::*;
use crate::request::{Request, State};
use crate::status::{Status, Statuses};
use crate::{ensure, error};

/// The most that is packed, or sieved, at a time.
const STAGE: usize = 4 << 20;
/// Runs this close together are read in one call, gaps and all.
const SIEVE: u64 = 4 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whence {
    Start,
    Current,
    End,
}

#[derive(Clone, Copy)]
enum Position {
    At(usize),
    Own,
    Shared,
    /// The shared position, taken in rank order.
    Ordered,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Read,
    Write,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Company {
    Alone,
    /// A write that all ranks make at once, and may merge.
    Together,
}

/// The view's layout in the file, and which of its bytes.
type Place = (Layout, Range<usize>);

/// Stops early only at the end of the file.
fn read_fully(file: &std::fs::File, into: &mut [u8], offset: u64) -> io::Result<usize> {
    let mut done = 0;
    while done < into.len() {
        match file.read_at(&mut into[done..], offset + done as u64) {
            Ok(0) => break,
            Ok(read) => done += read,
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
    Ok(done)
}

fn read_runs(
    file: &std::fs::File,
    runs: impl Iterator<Item = (u64, usize)>,
    into: &mut [u8],
) -> io::Result<usize> {
    let (mut runs, mut done, mut span, mut close) = (runs.peekable(), 0, Vec::new(), Vec::new());
    while let Some((start, len)) = runs.next() {
        let mut end = start + len as u64;
        close.clear();
        close.push(0..len);
        while let Some((at, len)) =
            runs.next_if(|&(at, len)| (end..end + SIEVE).contains(&at) && (at - start) as usize + len < STAGE)
        {
            end = at + len as u64;
            close.push((at - start) as usize..(end - start) as usize);
        }
        let read;
        if close.len() == 1 {
            read = read_fully(file, &mut into[done..][..len], start)?;
            done += read;
        } else {
            span.resize((end - start) as usize, 0);
            read = read_fully(file, &mut span, start)?;
            for piece in close.iter().map(|run| &span[run.start.min(read)..run.end.min(read)]) {
                into[done..][..piece.len()].copy_from_slice(piece);
                done += piece.len();
            }
        }
        if start + (read as u64) < end {
            break;
        }
    }
    Ok(done)
}

impl File {
    /// Moves contiguous bytes, and returns how many.
    fn move_bytes(
        &self,
        direction: Direction,
        layout: &Layout,
        start: usize,
        bytes: &mut [u8],
    ) -> io::Result<usize> {
        let (file, runs) = (&self.file, layout.runs(start..start + bytes.len()));
        let mut runs =
            runs.into_iter().flat_map(|runs| runs.offsets().map(move |offset| (offset as u64, runs.len)));
        outside(|| match direction {
            Direction::Read => read_runs(file, runs, bytes),
            Direction::Write => runs.try_fold(0, |done, (offset, len)| {
                file.write_all_at(&bytes[done..][..len], offset).map(|()| done + len)
            }),
        })
    }

    fn move_native(
        &self,
        direction: Direction,
        layout: &Layout,
        start: usize,
        memory: &Memory,
    ) -> io::Result<usize> {
        if let Some(first) = memory.as_run() {
            // SAFETY: the application lends us these bytes, and a write only reads them.
            return self.move_bytes(direction, layout, start, unsafe {
                std::slice::from_raw_parts_mut(first, memory.len())
            });
        }
        let mut stage = vec![0; memory.len().min(STAGE)];
        for done in (0..memory.len()).step_by(STAGE) {
            let stage = &mut stage[..STAGE.min(memory.len() - done)];
            if direction == Direction::Write {
                memory.read(done, stage);
            }
            let moved = self.move_bytes(direction, layout, start + done, stage)?;
            if direction == Direction::Read {
                memory.write(done, &stage[..moved]);
            }
            if moved < stage.len() {
                return Ok(done + moved);
            }
        }
        Ok(memory.len())
    }

    /// Returns the bytes moved, as memory counts them.
    fn move_data(
        &self,
        direction: Direction,
        view: &View,
        (layout, bytes): Place,
        data: &Operand,
    ) -> io::Result<usize> {
        let (memory, map) = (data.memory(), &data.datatype.map);
        match direction {
            _ if bytes.is_empty() || view.is_empty() => Ok(0),
            _ if !view.is_external() => self.move_native(direction, &layout, bytes.start, &memory),
            Direction::Write => self
                .move_bytes(direction, &layout, bytes.start, &mut external32::encode(map, &memory.to_vec()))
                .map(|_| memory.len()),
            Direction::Read => {
                let mut external = vec![0; bytes.len()];
                let read = self.move_bytes(direction, &layout, bytes.start, &mut external)?;
                let native = external32::decode(map, &external[..read]);
                memory.write(0, &native);
                Ok(native.len())
            }
        }
    }

    /// In atomic mode, holds the file's lock while `work` runs.
    fn guarded(&self, direction: Direction, work: impl FnOnce() -> io::Result<usize>) -> io::Result<usize> {
        if !self.is_atomic.get() {
            return work();
        }
        let file = &self.file;
        outside(|| if direction == Direction::Write { file.lock() } else { file.lock_shared() })?;
        let moved = work();
        file.unlock().and(moved)
    }

    /// Takes `steps` from a position, and returns where they start.
    fn advance(&self, position: Position, steps: usize) -> Result<usize> {
        match position {
            Position::At(offset) => self.ensure_random_access().map(|()| offset),
            Position::Own => {
                self.ensure_random_access().map(|()| self.position.replace(self.position.get() + steps))
            }
            Position::Shared => self.shared_position.add(steps),
            Position::Ordered => {
                let all = self.comm.share(steps);
                let first =
                    if self.comm.rank == 0 { self.shared_position.add(all.iter().sum())? } else { 0 };
                Ok(self.comm.announce(first) + all[..self.comm.rank].iter().sum::<usize>())
            }
        }
    }

    /// Checks an access, moves its position on, and gives its place in the file.
    fn prepare(&self, direction: Direction, position: Position, data: Data) -> Result<(Operand, Place)> {
        let (data, view) = (Operand::new(data)?, self.view());
        match direction {
            Direction::Write => self.ensure_writable()?,
            Direction::Read => ensure!(
                !self.mode.contains(AccessMode::WRONLY),
                Access,
                "the file was opened with MPI_MODE_WRONLY"
            ),
        }
        let len = data.buffer().count() * view.size_of(&data.datatype.map);
        ensure!(
            len.is_multiple_of(view.unit()),
            Io,
            "the data is {len} bytes, which is not a whole number of the view's etypes"
        );
        let place = view.locate(self.advance(position, len / view.unit())?, len)?;
        Ok((data, place))
    }

    fn access(
        &self,
        direction: Direction,
        company: Company,
        position: Position,
        data: Data,
    ) -> Result<Status> {
        let (prepared, view) = (self.prepare(direction, position, data), self.view());
        let mut merged = None;
        if company == Company::Together && !self.is_atomic.get() && !view.is_external() {
            // A rank whose arguments are wrong still does its share for the others.
            let own = prepared.iter().find(|_| !view.is_empty());
            let runs = own.map(|(_, (layout, bytes))| layout.runs(bytes.clone())).unwrap_or_default();
            let memory = own.map(|(data, _)| data.memory()).unwrap_or_default();
            merged = self
                .plan_merge(&runs)
                .map(|span| self.write_merged(span, &runs, &memory).map(|()| memory.len()));
        }
        let (data, place) = prepared?;
        let moved = merged
            .unwrap_or_else(|| self.guarded(direction, || self.move_data(direction, &view, place, &data)));
        let action = if direction == Direction::Write { "write" } else { "read" };
        Ok(Status { bytes: moved.map_err(|cause| failure(action, &self.path, cause))?, ..Status::EMPTY })
    }

    fn sought(&self, offset: isize, whence: Whence, current: usize) -> Result<usize> {
        self.ensure_random_access()?;
        let base = match whence {
            Whence::Start => 0,
            Whence::Current => current,
            Whence::End => self.view().end(self.size()?),
        };
        base.checked_add_signed(offset).ok_or_else(|| error!(Arg, "the position would be negative"))
    }
}

/// The blocking, nonblocking and split forms of one direction and kind of position.
macro_rules! accesses {
    ($($direction:ident $position:ident $(($offset:ident))?: $blocking:ident $nonblocking:tt $split:tt;)*) => {$(
        pub fn $blocking(fh: Rc<File>, $($offset: usize,)? data: Data, status: Statuses) -> Result<()> {
            status.set(0, fh.access(Direction::$direction, Company::Alone, Position::$position $(($offset))?, data)?)
        }
        accesses!(@nonblocking $nonblocking $direction $position $($offset)?);
        accesses!(@split $split $direction $position $($offset)?);
    )*};
    (@$form:ident _ $($rest:ident)*) => {};
    (@nonblocking $name:ident $direction:ident $position:ident $($offset:ident)?) => {
        pub fn $name(fh: Rc<File>, $($offset: usize,)? data: Data) -> Result<Handle<Request>> {
            Request::unowned(State::Complete(fh.access(Direction::$direction, Company::Alone, Position::$position $(($offset))?, data)?), None)
        }
    };
    (@split $name:ident $direction:ident $position:ident $($offset:ident)?) => {
        pub fn $name(fh: Rc<File>, $($offset: usize,)? data: Data) -> Result<()> {
            ensure!(fh.begun.get().is_none(), Io, "a split collective has begun on this file already; end it first");
            fh.access(Direction::$direction, Company::Alone, Position::$position $(($offset))?, data).map(|status| fh.begun.set(Some(status)))
        }
    };
}

accesses! {
    Read Own: read iread read_all_begin;
    Write Own: write iwrite write_all_begin;
    Read At(offset): read_at iread_at read_at_all_begin;
    Write At(offset): write_at iwrite_at write_at_all_begin;
    Read Shared: read_shared iread_shared _;
    Write Shared: write_shared iwrite_shared _;
    Read Ordered: read_ordered _ read_ordered_begin;
    Write Ordered: write_ordered _ write_ordered_begin;
}

pub fn write_all(fh: Rc<File>, data: Data, status: Statuses) -> Result<()> {
    status.set(0, fh.access(Direction::Write, Company::Together, Position::Own, data)?)
}

pub fn write_at_all(fh: Rc<File>, offset: usize, data: Data, status: Statuses) -> Result<()> {
    status.set(0, fh.access(Direction::Write, Company::Together, Position::At(offset), data)?)
}

pub fn end(fh: Rc<File>, status: Statuses) -> Result<()> {
    status.set(0, fh.begun.take().ok_or_else(|| error!(Io, "no split collective has begun on this file"))?)
}

pub fn seek(fh: Rc<File>, offset: isize, whence: Whence) -> Result<()> {
    fh.sought(offset, whence, fh.position.get()).map(|position| fh.position.set(position))
}

pub fn seek_shared(fh: Rc<File>, offset: isize, whence: Whence) -> Result<()> {
    fh.ensure_random_access()?;
    fh.set_shared_position(|| fh.sought(offset, whence, fh.shared_position.add(0)?))
}

pub fn get_position(fh: Rc<File>) -> Result<usize> {
    fh.advance(Position::Own, 0)
}

pub fn get_position_shared(fh: Rc<File>) -> Result<usize> {
    fh.advance(Position::Shared, 0)
}
