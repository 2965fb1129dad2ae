//! Each parser must refuse its input, or give something that is sound to use. `PARSER` chooses one.
#![no_main]

use std::sync::LazyLock;
use std::{env, fs};

use lockstep_identity::{Digest, Entry, Hello, Identity, Manifest, refusal};
use lockstep_launcher::hosts;
use lockstep_launcher::message::{Answer, Down, Up, frame, unframe};
use lockstep_pmi::{Keys, Layout, Line, Welcome};

struct Parser {
    name: &'static str,
    check: fn(&[u8]),
    /// Valid inputs to start from.
    samples: fn() -> Vec<Vec<u8>>,
}

const PARSERS: [Parser; 5] = [
    Parser { name: "hello", check: hello, samples: || vec![Hello::own("/opt").encode()] },
    Parser { name: "control", check: control, samples: control_samples },
    Parser { name: "pmi", check: pmi, samples: pmi_samples },
    Parser { name: "manifest", check: manifest, samples: manifest_samples },
    Parser {
        name: "hostfile",
        check: hostfile,
        samples: || vec![b"a:2\r\nu@n[01-03,7]x slots=4 # c\n[fd00::7]:4\nb max_slots=2".into()],
    },
];

static CHOSEN: LazyLock<&Parser> = LazyLock::new(|| {
    let name = env::var("PARSER").unwrap_or_default();
    PARSERS.iter().find(|parser| parser.name == name).expect("PARSER names a parser")
});

fn hello(bytes: &[u8]) {
    let Ok(Some((hello, size))) = Hello::decode(bytes) else { return };
    assert!(size <= bytes.len());
    assert_eq!(Hello::decode(&hello.encode()).expect("it was read").expect("it is whole").0, hello);
    assert!(refusal::table(&[("b".into(), hello)], ("a", &Hello::own(""))).contains("release"));
}

fn control(bytes: &[u8]) {
    if let Ok(Some((down, _))) = unframe::<Down>(bytes) {
        assert_eq!(unframe::<Down>(&down.frame()).ok().flatten().map(|(again, _)| again), Some(down));
    }
    if let Ok(Some((up, _))) = unframe::<Up>(bytes) {
        assert_eq!(unframe::<Up>(&frame(&up, false)).ok().flatten().map(|(again, _)| again), Some(up));
    }
}

fn control_samples() -> Vec<Vec<u8>> {
    let release = Down::Release(vec![("key".into(), "value".into()); 40]);
    vec![release.frame(), frame(&Up::Answer(3, Answer::Differs(Hello::own("/opt").into())), false)]
}

fn pmi(bytes: &[u8]) {
    let Some(line) = Line::parse(bytes) else { return };
    assert!(!line.command().contains(' '));
    let Some(welcome) = Welcome::decode(&line) else { return };
    assert!(welcome.layout.node_of(welcome.rank) < welcome.layout.node_count());
    assert_eq!(Line::parse(welcome.encode().as_bytes()).and_then(|it| Welcome::decode(&it)), Some(welcome));
}

fn pmi_samples() -> Vec<Vec<u8>> {
    let (layout, keys) = (Layout::new(&[0, 0, 1, 2, 0]), Keys([7; _]));
    let (node_name, parent) = Default::default();
    let welcome = Welcome { rank: 4, app_number: 1, layout, node_name, keys, lifeline: 5, parent };
    vec![welcome.encode().into(), b"cmd=put kvsname=job key=k value=v\n".into()]
}

fn manifest(bytes: &[u8]) {
    let Ok(manifest) = Manifest::decode(bytes) else { return };
    assert!(
        manifest.files.keys().all(|path| !path.starts_with('/') && path.split('/').all(|part| part != ".."))
    );
    assert_eq!(Manifest::decode(manifest.encode().as_bytes()).ok(), Some(manifest));
}

fn manifest_samples() -> Vec<Vec<u8>> {
    let file = Entry::File { sha256: Digest([1; 32]), size: 2, executable: true };
    let files = [("bin/a".into(), file), ("bin/b".into(), Entry::Symlink { target: "a".into() })];
    vec![Manifest::new(Identity::own().clone(), files.into()).encode().into()]
}

/// A name goes to ssh as one word, and must not be taken for an option.
fn hostfile(bytes: &[u8]) {
    let lists = [hosts::parse_file(bytes), hosts::parse_list(&String::from_utf8_lossy(bytes))];
    for hosts in lists.into_iter().flatten() {
        assert!((1..=hosts::MAX_HOSTS).contains(&hosts.len()));
        for name in hosts.iter().map(|host| &host.name) {
            assert!(
                !name.is_empty() && !name.starts_with('-') && !name.contains(char::is_whitespace),
                "{name:?}"
            );
        }
    }
}

libfuzzer_sys::fuzz_target!(
    init: for (number, sample) in (CHOSEN.samples)().into_iter().enumerate() {
        fs::write(format!("corpus/sample-{number}"), sample).expect("the folder `corpus` exists");
    },
    |bytes: &[u8]| (CHOSEN.check)(bytes)
);
