//! The types that a setting can have.

use std::{
    ffi::{OsStr, OsString},
    num::NonZeroU32,
    ops::RangeInclusive,
    path::PathBuf,
    time::Duration,
};

pub trait Value: Sized {
    /// Completes the sentence "set it to ...".
    const EXPECTED: &'static str;

    fn parse(text: &OsStr) -> Option<Self>;
}

/// The transport between nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Auto,
    Tcp,
}

/// Implements [`Value`] for types that are read from trimmed UTF-8.
macro_rules! values {
    ($($type:ty, $expected:literal, |$text:ident| $parse:expr;)*) => {$(
        impl Value for $type {
            const EXPECTED: &'static str = $expected;

            fn parse(text: &OsStr) -> Option<Self> {
                let $text = text.to_str()?.trim();
                $parse
            }
        }
    )*};
}

values! {
    String, "text", |text| Some(text.to_owned());
    u32, "a whole number", |text| text.parse().ok();
    usize, "a whole number", |text| text.parse().ok();
    NonZeroU32, "a whole number above 0", |text| text.parse().ok();
    Duration, "a number of seconds above 0", |text| {
        let seconds = text.parse().ok().filter(|seconds| *seconds > 0.0 && *seconds <= f64::from(u32::MAX));
        seconds.map(Duration::from_secs_f64)
    };
    bool, "on or off", |text| match text.to_ascii_lowercase().as_str() {
        "on" | "1" | "yes" | "true" => Some(true),
        "off" | "0" | "no" | "false" => Some(false),
        _ => None,
    };
    Transport, "auto or tcp", |text| match text.to_ascii_lowercase().as_str() {
        "auto" => Some(Transport::Auto),
        "tcp" => Some(Transport::Tcp),
        _ => None,
    };
    Vec<String>, "a list with commas", |text| {
        Some(text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect())
    };
    RangeInclusive<u16>, "a range of ports such as 50000-50999", |text| {
        let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
        let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
        (*range.start() > 0 && !range.is_empty()).then_some(range)
    };
}

impl Value for OsString {
    const EXPECTED: &'static str = "text";

    fn parse(text: &OsStr) -> Option<Self> {
        Some(text.into())
    }
}

impl Value for PathBuf {
    const EXPECTED: &'static str = "a path";

    fn parse(text: &OsStr) -> Option<Self> {
        Some(text.into())
    }
}

/// A setting with no default.
impl<T: Value> Value for Option<T> {
    const EXPECTED: &'static str = T::EXPECTED;

    fn parse(text: &OsStr) -> Option<Self> {
        if text.is_empty() { Some(None) } else { T::parse(text).map(Some) }
    }
}
