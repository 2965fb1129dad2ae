//! Every `LOCKSTEP_*` variable that a user may set, declared once.
//!
//! A line of the table in `table.rs` gives a typed constant, such as [`TRANSPORT`], and a row of
//! `lockstep info --settings`. An empty variable counts as unset.

mod table;
mod value;

use std::{env, ffi::OsString, fmt, marker::PhantomData};

pub use table::*;
pub use value::{Transport, Value};

/// What a setting is, whatever its type.
#[derive(Clone, Copy, Debug)]
pub struct Description {
    pub name: &'static str,
    /// As a user would type it. Empty if the setting has no default.
    pub default: &'static str,
    pub expected: &'static str,
    pub help: &'static str,
}

/// A variable whose text means a `T`.
pub struct Setting<T> {
    pub description: Description,
    value: PhantomData<fn() -> T>,
}

impl<T: Value> Setting<T> {
    const fn new(name: &'static str, default: &'static str, help: &'static str) -> Self {
        let help = help.trim_ascii();
        Self { description: Description { name, default, expected: T::EXPECTED, help }, value: PhantomData }
    }

    pub const fn name(&self) -> &'static str {
        self.description.name
    }

    /// The value in this process's environment, or the default.
    pub fn get(&self) -> Result<T, Error> {
        self.parse(env::var_os(self.name()))
    }

    /// The value that `text` stands for, or the default.
    pub fn parse(&self, text: Option<OsString>) -> Result<T, Error> {
        let text = text.filter(|text| !text.is_empty()).unwrap_or_else(|| self.description.default.into());
        T::parse(&text).ok_or(Error { name: self.name(), expected: T::EXPECTED, text })
    }
}

/// A variable holds text that its setting does not accept.
#[derive(Clone, Debug)]
pub struct Error {
    name: &'static str,
    expected: &'static str,
    text: OsString,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is {:?}; set it to {}, or unset it", self.name, self.text, self.expected)
    }
}

impl std::error::Error for Error {}

/// Declares `LOCKSTEP_NAME` for each `NAME: Type = "default";`, with its doc comment as the help.
macro_rules! settings {
    ($($(#[doc = $help:literal])+ $name:ident: $type:ty = $default:literal;)*) => {
        $(
            $(#[doc = $help])+
            pub const $name: $crate::Setting<$type> =
                $crate::Setting::new(concat!("LOCKSTEP_", stringify!($name)), $default, concat!($($help),+));
        )*

        /// Every setting, in the table's order.
        pub const ALL: &[$crate::Description] = &[$($name.description),*];

        /// Checks every setting, so that a launcher can report a mistake once, not once for each rank.
        pub fn check(lookup: impl Fn(&str) -> Option<std::ffi::OsString>) -> Result<(), $crate::Error> {
            $($name.parse(lookup($name.name()))?;)*
            Ok(())
        }
    };
}
use settings;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_is_valid_and_an_empty_variable_means_the_default() {
        check(|_| None).unwrap();
        assert_eq!(TRANSPORT.parse(Some("".into())).unwrap(), Transport::Auto);
    }

    #[test]
    fn a_bad_value_names_the_variable_and_what_it_takes() {
        let error = check(|name| (name == "LOCKSTEP_TRANSPORT").then(|| "pigeon".into())).unwrap_err();
        assert_eq!(error.to_string(), "LOCKSTEP_TRANSPORT is \"pigeon\"; set it to auto or tcp, or unset it");
    }

    #[test]
    fn port_ranges_must_ascend() {
        assert_eq!(PORTS.parse(Some(" 5000-5100".into())).unwrap(), Some(5000..=5100));
        assert_eq!(PORTS.parse(Some("5000:5100".into())).unwrap(), Some(5000..=5100));
        assert!(PORTS.parse(Some("5100-5000".into())).is_err());
    }
}
