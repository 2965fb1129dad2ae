//! Buffered sends. An attached buffer sets the budget; the copies themselves are on the heap.

use std::cell::Cell;
use std::rc::Rc;

use lockstep_engine::Completion;

use super::Sending;
use crate::base::*;
use crate::comm::Comm;
use crate::request::{self, Request};
use crate::{ensure, error};

#[derive(Default)]
pub struct SendBuffer {
    attached: Cell<Option<(Address, usize)>>,
    bytes: Cell<usize>,
    messages: Cell<usize>,
}

/// Something that a buffer can be attached to.
pub trait Buffering {
    fn send_buffer(&self) -> &Rc<SendBuffer>;
}

impl Buffering for Comm {
    fn send_buffer(&self) -> &Rc<SendBuffer> {
        &self.send_buffer
    }
}

/// The buffer of the process as a whole.
struct Everywhere(Rc<SendBuffer>);

impl Buffering for Everywhere {
    fn send_buffer(&self) -> &Rc<SendBuffer> {
        &self.0
    }
}

fn everywhere() -> Rc<Everywhere> {
    static BUFFER: Global<std::cell::OnceCell<Rc<Everywhere>>> = Global(std::cell::OnceCell::new());
    Rc::clone(BUFFER.get_or_init(|| Rc::new(Everywhere(Rc::default()))))
}

/// Buffered messages in flight, whichever buffer they count against.
static IN_FLIGHT: Global<Cell<usize>> = Global(Cell::new(0));

impl SendBuffer {
    fn has_room(&self, len: usize) -> bool {
        self.attached
            .get()
            .is_some_and(|(address, size)| address == Address::Automatic || self.bytes.get() + len <= size)
    }

    fn emptied(&self) -> Option<()> {
        (self.messages.get() == 0).then_some(())
    }

    pub(crate) fn flush(&self) {
        if self.emptied().is_none() {
            process().wait_until(|| self.emptied());
        }
    }
}

pub(crate) fn flush_all() {
    process().wait_until(|| (IN_FLIGHT.get() == 0).then_some(()));
}

pub(super) fn send(mut sending: Sending, comm: &Comm) -> Result<()> {
    if sending.peer.is_none() {
        return Ok(());
    }
    let (len, fallback) = (sending.data.len(), everywhere());
    let buffer = [Some(&comm.send_buffer), comm.local.session_buffer.get(), Some(&fallback.0)]
        .into_iter()
        .flatten()
        .find(|it| it.attached.get().is_some());
    let buffer = Rc::clone(
        buffer.ok_or_else(|| error!(Buffer, "no buffer is attached; call MPI_Buffer_attach first"))?,
    );
    while !buffer.has_room(len) && process().progress() {}
    ensure!(
        buffer.has_room(len),
        Buffer,
        "the attached buffer has no room for {len} more bytes; attach a larger one"
    );
    let count = move |by: isize| {
        buffer.bytes.set(buffer.bytes.get().wrapping_add_signed(by * len as isize));
        [&buffer.messages, &IN_FLIGHT]
            .into_iter()
            .for_each(|messages| messages.set(messages.get().wrapping_add_signed(by)));
    };
    count(1);
    process().tasks.spawn(async move {
        let _copy = sending.detach();
        completion(sending.post(Completion::Local)).await;
        count(-1);
    });
    Ok(())
}

pub fn attach<T: Buffering>(to: Rc<T>, buffer: Address, size: isize) -> Result<()> {
    let attached = &to.send_buffer().attached;
    ensure!(attached.get().is_none(), Buffer, "a buffer is attached already; detach it first");
    ensure!(size >= 0 || buffer == Address::Automatic, Arg, "size is {size}, but must not be negative");
    attached.set(Some((buffer, if buffer == Address::Automatic { 0 } else { size as usize })));
    Ok(())
}

pub fn detach<T: Buffering>(from: Rc<T>) -> Result<(Address, Option<usize>)> {
    from.send_buffer().flush();
    let (address, size) =
        from.send_buffer().attached.take().unwrap_or((Address::At(std::ptr::null_mut()), 0));
    Ok((address, Some(size)))
}

pub fn flush<T: Buffering>(of: Rc<T>) -> Result<()> {
    of.send_buffer().flush();
    Ok(())
}

pub fn iflush<T: Buffering>(of: Rc<T>) -> Result<Handle<Request>> {
    let buffer = Rc::clone(of.send_buffer());
    start();
    Request::unowned(request::spawn(until(move || buffer.emptied().map(Ok::<(), Error>))), None)
}

pub fn buffer_attach(buffer: Address, size: isize) -> Result<()> {
    attach(everywhere(), buffer, size)
}

pub fn buffer_detach() -> Result<(Address, Option<usize>)> {
    detach(everywhere())
}

pub fn buffer_flush() -> Result<()> {
    flush(everywhere())
}

pub fn buffer_iflush() -> Result<Handle<Request>> {
    iflush(everywhere())
}
