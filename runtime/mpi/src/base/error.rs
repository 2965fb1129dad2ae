//! Error classes, and errors on their way to a handler.

use std::fmt;
use std::rc::Rc;

use super::Owner;

macro_rules! classes {
    ($($class:ident $meaning:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Class { $($class,)* }

        impl Class {
            /// In the order of their discriminants.
            pub(crate) const ALL: &[Self] = &[$(Self::$class,)*];

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$class => $meaning,)* }
            }
        }
    };
}

classes! {
    Success "no error",
    Buffer "invalid buffer",
    Count "invalid count",
    Type "invalid datatype",
    Tag "invalid tag",
    Comm "invalid communicator",
    Rank "invalid rank",
    Request "invalid request",
    Root "invalid root",
    Group "invalid group",
    Op "invalid operation",
    Topology "invalid topology",
    Dims "invalid dimensions",
    Arg "invalid argument",
    Unknown "unknown error",
    Truncate "message truncated",
    Other "error of no other class",
    Intern "internal error",
    Pending "request still pending",
    InStatus "error code is in a status",
    Access "permission denied",
    Amode "invalid access mode",
    Assert "invalid assertion",
    BadFile "invalid file name",
    Base "invalid base address",
    Conversion "data conversion failed",
    Disp "invalid displacement",
    DupDatarep "data representation already defined",
    FileExists "file exists",
    FileInUse "file in use",
    File "invalid file handle",
    InfoKey "invalid info key",
    InfoNokey "info key not set",
    InfoValue "invalid info value",
    Info "invalid info object",
    Io "input or output failed",
    Keyval "invalid attribute key",
    Locktype "invalid lock type",
    Name "service name not published",
    NoMem "out of memory",
    NotSame "collective arguments differ",
    NoSpace "no space left",
    NoSuchFile "no such file",
    Port "invalid port name",
    Quota "quota exceeded",
    ReadOnly "read-only file or file system",
    RmaAttach "memory cannot be attached",
    RmaConflict "conflicting window accesses",
    RmaRange "access outside the window",
    RmaShared "memory cannot be shared",
    RmaSync "wrong window synchronisation",
    Service "invalid service name",
    Size "invalid size",
    Spawn "processes could not be started",
    UnsupportedDatarep "unsupported data representation",
    UnsupportedOperation "unsupported operation",
    Win "invalid window",
    RmaFlavor "wrong window flavour",
    ProcAborted "a peer has aborted",
    ValueTooLarge "value too large for its argument",
    Session "invalid session",
    Errhandler "invalid error handler",
    Abi "ABI error",
    ToolCannotInit "tool interface cannot be initialised",
    ToolNotAccessible "tool feature not accessible",
    ToolNotInitialized "tool interface not initialised",
    ToolNotSupported "tool feature not supported",
    ToolMemory "tool interface out of memory",
    ToolInvalid "invalid use of the tool interface",
    ToolInvalidIndex "invalid tool index",
    ToolInvalidItem "invalid enumeration item",
    ToolInvalidSession "invalid tool session",
    ToolInvalidHandle "invalid tool handle",
    ToolInvalidName "invalid tool name",
    ToolOutOfHandles "no more tool handles",
    ToolOutOfSessions "no more tool sessions",
    ToolCvarSetNotNow "variable cannot be set now",
    ToolCvarSetNever "variable can never be set",
    ToolPvarNoWrite "variable cannot be written",
    ToolPvarNoStartstop "variable cannot be started or stopped",
    ToolPvarNoAtomic "variable cannot be read and reset at once",
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Code {
    Class(Class),
    /// Counted from `MPI_ERR_LASTCODE`; the application's own begin at 1.
    Added(u32),
    /// Any other number that the application gave us.
    Foreign(i32),
}

impl Code {
    pub const SUCCESS: Self = Self::Class(Class::Success);

    /// Judges what a user's callback returned.
    pub(crate) fn as_result_of(self, what: &str) -> Result<()> {
        if self == Self::SUCCESS {
            Ok(())
        } else {
            Err(Error::coded(self, format!("the {what} callback failed")))
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// One pointer wide, to keep results in registers.
#[derive(Clone)]
pub struct Error(pub(crate) Box<Details>);

#[derive(Clone)]
pub(crate) struct Details {
    pub code: Code,
    pub message: String,
    /// Whose handler to call, where that is not the call's own object.
    pub owner: Option<Rc<dyn Owner>>,
}

impl Error {
    #[cold]
    #[inline(never)]
    pub fn new(class: Class, message: fmt::Arguments<'_>) -> Self {
        Self::coded(Code::Class(class), message.to_string())
    }

    pub(crate) fn coded(code: Code, message: String) -> Self {
        Self(Box::new(Details { code, message, owner: None }))
    }

    pub fn code(&self) -> Code {
        self.0.code
    }

    pub(crate) fn classed(mut self, class: Class) -> Self {
        self.0.code = Code::Class(class);
        self
    }

    pub(crate) fn owned_by(mut self, owner: Option<Rc<dyn Owner>>) -> Self {
        self.0.owner = owner;
        self
    }
}

/// An error of a class, with a message that says what is wrong with which argument.
#[macro_export]
macro_rules! error {
    ($class:ident, $($message:tt)*) => {
        $crate::base::Error::new($crate::base::Class::$class, format_args!($($message)*))
    };
}

/// Returns an [`error!`] unless a condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)*) => {
        if !$condition {
            return Err($crate::error!($($error)*));
        }
    };
}
