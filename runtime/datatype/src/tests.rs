//! Datatypes against the standard's own model: a plain list of basic types and displacements.

use std::rc::Rc;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::*;

#[derive(Clone, Debug)]
enum Plan {
    Basic(Scalar),
    Repeat(usize, isize, Box<Plan>),
    Blocks(Vec<(isize, usize, Plan)>),
    Resized(isize, isize, Box<Plan>),
}

fn plans() -> impl Strategy<Value = Plan> {
    let basic = prop::sample::select(vec![Scalar::I8, Scalar::I32, Scalar::I64]).prop_map(Plan::Basic);
    basic.prop_recursive(4, 24, 3, |inner| {
        let bytes = || (-6isize..10).prop_map(|words| words * 4);
        prop_oneof![
            (0usize..4, bytes(), inner.clone()).prop_map(|(n, stride, of)| Plan::Repeat(
                n,
                stride,
                of.into()
            )),
            prop::collection::vec((bytes(), 0usize..3, inner.clone()), 0..4).prop_map(Plan::Blocks),
            (bytes(), 0isize..24, inner).prop_map(|(lower, extent, of)| Plan::Resized(
                lower,
                extent,
                of.into()
            )),
        ]
    })
}

fn integer(scalar: Scalar) -> Rc<Datatype> {
    Rc::new(Datatype::basic(Basic::of(Element::Integer(scalar))))
}

/// The datatype, and each element's displacement and size.
fn build(plan: &Plan) -> (Rc<Datatype>, Vec<(isize, usize)>) {
    let copies = |map: &[(isize, usize)], start: isize, count: usize, stride: isize| -> Vec<_> {
        (0..count as isize)
            .flat_map(|i| map.iter().map(move |&(at, size)| (start + i * stride + at, size)))
            .collect()
    };
    match plan {
        Plan::Basic(scalar) => (integer(*scalar), vec![(0, scalar.size())]),
        Plan::Repeat(count, stride, of) => {
            let (inner, map) = build(of);
            (inner.repeat(*count, *stride).unwrap().into(), copies(&map, 0, *count, *stride))
        }
        Plan::Resized(lower, extent, of) => {
            let (inner, map) = build(of);
            (inner.resized(*lower, *extent).unwrap().into(), map)
        }
        Plan::Blocks(blocks) => {
            let built: Vec<_> = blocks.iter().map(|(at, count, of)| (*at, *count, build(of))).collect();
            let map = built.iter().flat_map(|(at, n, (of, map))| copies(map, *at, *n, of.extent())).collect();
            let blocks = built.iter().map(|(at, count, (datatype, _))| Block {
                displacement: *at,
                count: *count,
                datatype,
            });
            (Datatype::of_blocks(blocks).unwrap().into(), map)
        }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_piece_packs_as_the_type_map_says(plan in plans(), cuts: (prop::sample::Index, prop::sample::Index)) {
        let (datatype, map) = build(&plan);
        let expected: Vec<isize> = map.iter().flat_map(|&(at, size)| at..at + size as isize).collect();
        prop_assert_eq!(datatype.size(), expected.len());
        let (first, last) = (expected.iter().min().copied(), expected.iter().max().copied());
        prop_assert_eq!(datatype.true_bounds(), (first.unwrap_or(0), last.map_or(0, |last| last + 1)));

        let (a, b) = (cuts.0.index(expected.len() + 1), cuts.1.index(expected.len() + 1));
        let piece = a.min(b)..a.max(b);
        let first = first.unwrap_or(0);
        let bytes: Vec<u8> = (first..=last.unwrap_or(0)).map(|at| at as u8).collect();
        // SAFETY: `bytes` covers the true bounds, and outlives the memory.
        let memory = unsafe { Memory::new(bytes.as_ptr().wrapping_offset(-first), datatype.layout().clone()) };
        let mut packed = vec![0; piece.len()];
        memory.read(piece.start, &mut packed);
        prop_assert_eq!(packed, expected[piece].iter().map(|&at| at as u8).collect::<Vec<_>>());
    }

    #[test]
    fn elements_and_bytes_agree(plan in plans()) {
        let (datatype, map) = build(&plan);
        let mut bytes = 0;
        for (elements, (_, size)) in map.iter().chain(&map).enumerate() {
            prop_assert_eq!(datatype.elements_in(bytes), Some(elements));
            prop_assert_eq!(datatype.bytes_of(elements), Ok(bytes));
            prop_assert!(*size == 1 || datatype.elements_in(bytes + 1).is_none());
            bytes += size;
        }
    }

    #[test]
    fn external32_reverses_each_element(plan in plans()) {
        let (datatype, map) = build(&plan);
        let native: Vec<u8> = (0..datatype.size()).map(|at| at as u8).collect();
        let mut rest = native.as_slice();
        let expected: Vec<u8> = map.iter().flat_map(|(_, size)| rest.split_off(..*size).unwrap().iter().rev().copied()).collect();
        prop_assert_eq!(&external32::encode(&datatype, &native), &expected);
        prop_assert_eq!(external32::decode(&datatype, &expected), native);
    }
}

#[test]
fn a_set_bound_outlives_data_beyond_it() {
    let (int, marker) = (integer(Scalar::I32), Rc::new(Datatype::upper_marker()));
    let blocks = [(0, &int), (6, &marker), (8, &int)].map(|(displacement, datatype)| Block {
        displacement,
        count: 1,
        datatype,
    });
    assert_eq!(Datatype::of_blocks(blocks).unwrap().padded().unwrap().extent(), 6);
}

#[test]
fn sizes_past_63_bits_are_refused() {
    let huge = integer(Scalar::I64).contiguous(1 << 40).unwrap();
    assert_eq!(huge.contiguous(1 << 20).unwrap_err(), TooLarge);
    assert_eq!(huge.repeat(3, isize::MAX / 2).unwrap_err(), TooLarge);
}

#[test]
fn maxloc_breaks_ties_by_the_lower_index() {
    let pairs = |values: [(f64, i32); 3]| -> Vec<u8> {
        values
            .iter()
            .flat_map(|(value, index)| [&value.to_le_bytes()[..], &index.to_le_bytes()].concat())
            .collect()
    };
    let (mut left, right) = (pairs([(1.0, 5), (2.0, 5), (3.0, 1)]), pairs([(1.0, 2), (7.0, 9), (3.0, 4)]));
    let kernel = Kernel::new(Operator::MaxLocation, Element::Pair(Scalar::F64, Scalar::I32)).unwrap();
    let at = left.as_mut_ptr();
    // SAFETY: both vectors have the same length.
    unsafe { kernel.run(at, at, right.as_ptr(), right.len()) };
    assert_eq!(left, pairs([(1.0, 2), (7.0, 9), (3.0, 1)]));
}
