//! The standard's portable representation: big-endian, with fixed sizes.

use crate::float::{LongDouble, Quad};
use crate::{Basic, Datatype, Scalar};

/// Converts packed copies of `datatype` to external32.
pub fn encode(datatype: &Datatype, mut native: &[u8]) -> Vec<u8> {
    let mut external = Vec::with_capacity(native.len());
    for_each_scalar(datatype, native.len(), |own, portable| {
        let mut value = take(&mut native, own.size());
        if own == Scalar::LongDouble {
            let wide: Quad = LongDouble::from_bytes(value).convert();
            value = wide.to_bytes();
        }
        external.extend(value[..portable.size()].iter().rev());
    });
    external
}

/// Converts as many whole copies of `datatype` as `external` holds to their packed form.
pub fn decode(datatype: &Datatype, mut external: &[u8]) -> Vec<u8> {
    let size = external.len().checked_div(datatype.external_size()).unwrap_or(0) * datatype.size();
    let mut native = Vec::with_capacity(size);
    for_each_scalar(datatype, size, |own, portable| {
        let mut value = take(&mut external, portable.size());
        value[..portable.size()].reverse();
        if own == Scalar::LongDouble {
            let narrow: LongDouble = Quad::from_bytes(value).convert();
            value = narrow.to_bytes();
        } else if portable == Scalar::I32 && value[3] >= 0x80 {
            value[4..].fill(0xff);
        }
        native.extend(&value[..own.size()]);
    });
    native
}

fn take(bytes: &mut &[u8], len: usize) -> [u8; 16] {
    let mut value = [0; 16];
    value[..len].copy_from_slice(&bytes[..len]);
    *bytes = &bytes[len..];
    value
}

/// Visits each scalar's own and external form.
fn for_each_scalar(datatype: &Datatype, bytes: usize, mut visit: impl FnMut(Scalar, Scalar)) {
    datatype.for_each_basic(bytes, &mut |Basic { element, external }, bytes| {
        let (first, second) = element.scalars();
        for _ in 0..bytes / element.size() {
            visit(first, external);
            if let Some(second) = second {
                visit(second, second);
            }
        }
    });
}
