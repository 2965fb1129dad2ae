//! Declares the constants, and the derived types of handles.

use std::collections::HashSet;

use anyhow::{Context, Result};

use super::Style;
use crate::constants::{Form, Section};

/// The lines suit both fixed and free form, so that `mpif.h` and the modules can share them.
fn declare(bytes: u8, name: &str, value: i64) -> String {
    format!("      INTEGER(KIND={bytes}) {name}\n      PARAMETER ({name}={value})\n")
}

fn values(section: &Section) -> Result<Vec<(&str, i64)>> {
    let value = |text: &str| match text.strip_prefix("0x") {
        // A handle may use the sign bit.
        Some(digits) => u32::from_str_radix(digits, 16).map(|bits| i64::from(bits as i32)),
        None => text.parse(),
    };
    let of = |(name, text, shift): (_, _, i64)| {
        Ok((name, value(text).with_context(|| format!("{name} is not a number"))? + shift))
    };
    section.in_fortran().map(of).collect()
}

fn is_handle(section: &&Section) -> bool {
    matches!(section.form, Form::Handle { .. })
}

/// The C names of the handles' types, which are those of `mpi_f08` too.
pub fn handle_names(sections: &[Section]) -> impl Iterator<Item = &str> {
    sections.iter().filter(is_handle).map(|section| section.c_type.as_str())
}

/// `MPI_Comm` gives `comm`.
pub fn short(handle: &str) -> String {
    handle.trim_start_matches("MPI_").to_lowercase()
}

/// Every constant that is neither a handle nor an address.
pub fn numbers(sections: &[Section]) -> Result<String> {
    let (mut text, mut declared) = (String::new(), HashSet::new());
    for section in sections.iter().filter(|section| !is_handle(section) && !section.c_type.ends_with('*')) {
        let bytes = if section.c_type == "int" { 4 } else { 8 };
        for (name, value) in values(section)?.into_iter().filter(|&(name, _)| declared.insert(name)) {
            text += &declare(bytes, name, value);
        }
    }
    Ok(text)
}

pub fn handles(sections: &[Section], style: Style) -> Result<String> {
    let mut text = String::new();
    for section in sections.iter().filter(is_handle) {
        for (name, value) in values(section)? {
            text += &match style {
                Style::Classic => declare(4, name, value),
                Style::F08 => format!("  type({0}), parameter :: {name} = {0}({value})\n", section.c_type),
            };
        }
    }
    Ok(text)
}

pub fn handle_types(sections: &[Section]) -> String {
    let mut text = String::new();
    for handle in handle_names(sections) {
        text += &format!("  type, bind(c) :: {handle}\n    integer(c_int) :: MPI_VAL\n  end type\n");
        for (operator, suffix) in [("==", "eq"), ("/=", "ne")] {
            let name = format!("lockstep_{}_{suffix}", short(handle));
            text += &format!(
                "  private :: {name}
  interface operator({operator})
    elemental logical(4) function {name}(left, right)
      import
      type({handle}), intent(in) :: left, right
    end function
  end interface
"
            );
        }
    }
    text
}
