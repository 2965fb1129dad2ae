//! Statuses.

use std::rc::Rc;

use lockstep_engine::Receipt;

use crate::base::*;
use crate::datatype::Type;
use crate::error;

/// All of a status but its error field, which few calls may touch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub source: Rank,
    pub tag: Tag,
    pub bytes: usize,
    pub cancelled: bool,
}

impl Status {
    pub(crate) const EMPTY: Self = Self { source: Rank::Any, tag: Tag::Any, bytes: 0, cancelled: false };
    pub(crate) const FROM_NOBODY: Self = Self { source: Rank::Null, ..Self::EMPTY };
}

impl From<Receipt> for Status {
    #[inline]
    fn from(Receipt { source, tag, kept, cancelled, .. }: Receipt) -> Self {
        Self { source: Rank::At(source), tag: Tag::Is(tag), bytes: kept, cancelled }
    }
}

/// A status's error field.
#[derive(Clone, Copy)]
pub struct StatusError(pub Code);

/// Room for one status or several, which the caller may have declined.
pub struct Statuses {
    pub fields: Output<Status>,
    pub errors: Output<StatusError>,
}

impl Statuses {
    #[inline(always)]
    pub(crate) fn set(&self, index: usize, status: Status) -> Result<()> {
        self.fields.offer(index, status)
    }

    pub(crate) fn set_error(&self, index: usize, code: Code) -> Result<()> {
        self.errors.offer(index, StatusError(code))
    }
}

pub fn get_count(status: Status, datatype: Rc<Type>) -> Result<Option<usize>> {
    let size = datatype.map.size();
    Ok(status.bytes.is_multiple_of(size).then(|| status.bytes.checked_div(size).unwrap_or(0)))
}

pub fn get_elements(status: Status, datatype: Rc<Type>) -> Result<Option<usize>> {
    Ok(datatype.map.elements_in(status.bytes))
}

pub fn test_cancelled(status: Status) -> Result<bool> {
    Ok(status.cancelled)
}

pub fn get_source(status: Status) -> Result<Rank> {
    Ok(status.source)
}

pub fn get_tag(status: Status) -> Result<Tag> {
    Ok(status.tag)
}

pub fn get_error(status: StatusError) -> Result<Code> {
    Ok(status.0)
}

pub fn set_elements(status: &mut Status, datatype: Rc<Type>, count: usize) -> Result<()> {
    status.bytes =
        datatype.map.bytes_of(count).map_err(|_| error!(Count, "count is too large for the datatype"))?;
    Ok(())
}

pub fn set_cancelled(status: &mut Status, cancelled: bool) -> Result<()> {
    status.cancelled = cancelled;
    Ok(())
}

pub fn set_source(status: &mut Status, source: Rank) -> Result<()> {
    status.source = source;
    Ok(())
}

pub fn set_tag(status: &mut Status, tag: Tag) -> Result<()> {
    status.tag = tag;
    Ok(())
}

pub fn set_error(status: &mut StatusError, error: Code) -> Result<()> {
    status.0 = error;
    Ok(())
}
