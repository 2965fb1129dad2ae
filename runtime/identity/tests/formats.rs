use lockstep_identity::{
    Dependency, Digest, Entry, Feature, Hello, Identity, Manifest, Scope, difference, hello, hosts, note,
    refusal,
};

fn identity(release: u8, compression: bool, hwloc_flags: &[&str]) -> Identity {
    let configuration = hwloc_flags.iter().map(|&flag| flag.into()).collect();
    Identity {
        version: "0.1.0".into(),
        arch: "x86_64".into(),
        release: Digest([release; 32]),
        build: Digest([!release; 32]),
        features: [("compression".into(), Feature { enabled: compression, scope: Scope::Job })].into(),
        dependencies: [("hwloc".into(), Dependency { version: "2.12.0".into(), configuration })].into(),
    }
}

fn hello_of(identity: Identity) -> Hello {
    Hello { path: "/opt/lockstep".into(), identity }
}

fn manifest_with(paths: &[&str]) -> String {
    let files = paths.iter().map(|&path| (path.into(), Entry::Symlink { target: "/etc".into() }));
    Manifest::new(identity(1, true, &[]), files.collect()).encode()
}

#[test]
fn a_note_holds_its_identity_and_an_unstamped_one_says_so() {
    let ours = identity(1, true, &["--disable-pci"]);
    assert_eq!(note::decode(&note::encode(&ours).unwrap()).unwrap(), ours);
    assert!(note::decode(&note::blank()).unwrap_err().to_string().contains("never stamped"));
    assert!(note::encode(&identity(1, true, &[&"x".repeat(note::SIZE)])).is_err());
    assert!(!Identity::own().agrees_with(&ours));
}

/// These bytes must be read by every later release.
#[test]
fn the_first_hello_format_is_read_with_keys_added_later() {
    let (release, build) = ("01".repeat(32), "fe".repeat(32));
    let body = format!(
        r#"{{"path":"/opt/lockstep","later":1,"identity":{{"version":"0.1.0","arch":"x86_64",
        "release":"{release}","build":"{build}","features":{{"compression":{{"enabled":true,"scope":"job"}}}},
        "dependencies":{{"hwloc":{{"version":"2.12.0","configuration":[]}}}},"later":[]}}}}"#
    );
    let bytes = [b"\x01LOCKSTP", &(body.len() as u32).to_le_bytes()[..], body.as_bytes(), b"next"].concat();
    let size = bytes.len() - 4;
    assert_eq!(Hello::decode(&bytes).unwrap(), Some((hello_of(identity(1, true, &[])), size)));
    assert!((0..size).all(|cut| Hello::decode(&bytes[..cut]) == Ok(None)));
}

#[test]
fn junk_and_oversized_hellos_are_refused_at_once() {
    assert!(Hello::decode(b"G").is_err());
    assert!(Hello::decode(&[hello::MAGIC.as_slice(), &u32::MAX.to_le_bytes()].concat()).is_err());
}

#[test]
fn a_manifest_cannot_name_a_path_outside_the_install() {
    for paths in [&["../x"][..], &["/etc/x"], &["a//b"], &[""], &["lib", "lib/x"]] {
        assert!(Manifest::decode(manifest_with(paths).as_bytes()).is_err(), "{paths:?}");
    }
    assert_eq!(Manifest::decode(manifest_with(&["lib/x"]).as_bytes()).unwrap().files.len(), 1);
    assert!(Manifest::decode(br#"{"format":2}"#).unwrap_err().to_string().contains("newer Lockstep"));
}

#[test]
fn damaged_input_is_refused_or_reads_back_the_same() {
    let ours = identity(1, true, &["--disable-pci"]);
    let samples = [
        hello_of(ours.clone()).encode(),
        manifest_with(&["a/b", "c"]).into(),
        note::encode(&ours).unwrap()[..600].into(),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..30_000 {
        let mut bytes = samples[round % 3].clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            bytes.splice(at..at + random.usize(..2), (0..random.usize(..3)).map(|_| random.u8(..)));
        }
        if let Ok(Some((hello, _))) = Hello::decode(&bytes) {
            assert_eq!(Hello::decode(&hello.encode()).unwrap().unwrap().0, hello);
        }
        if let Ok(manifest) = Manifest::decode(&bytes) {
            assert_eq!(Manifest::decode(manifest.encode().as_bytes()).unwrap(), manifest);
        }
        if let Ok(identity) = note::decode(&bytes) {
            assert_eq!(note::decode(&note::encode(&identity).unwrap()).unwrap(), identity);
        }
    }
}

#[test]
fn architectures_share_a_release_but_one_architecture_has_one_build() {
    let ours = identity(1, true, &[]);
    let rebuilt = Identity { build: Digest([9; 32]), ..ours.clone() };
    assert!(!ours.agrees_with(&rebuilt));
    assert!(ours.agrees_with(&Identity { arch: "aarch64".into(), ..rebuilt }));
}

#[test]
fn a_configure_flag_is_named_on_both_sides() {
    let found = difference::between(&identity(1, true, &["-a", "--enable-pci"]), &identity(2, true, &["-a"]));
    assert_eq!(found.len(), 1);
    assert_eq!(
        [&found[0].left, &found[0].right],
        ["2.12.0 with --enable-pci", "2.12.0 without --enable-pci"]
    );
}

#[test]
fn a_refusal_has_one_line_for_each_group() {
    let answers = ["node08", "node07"].map(|host| (host, hello_of(identity(2, false, &[]))));
    let groups = refusal::group(answers).into_iter().map(|(names, hello)| (hosts::fold(names), hello));
    assert_eq!(
        refusal::table(&groups.collect::<Vec<_>>(), ("this node", &hello_of(identity(1, true, &[])))),
        "  node[07-08]  /opt/lockstep  release 02020202  compression: off\n  \
           this node    /opt/lockstep  release 01010101  compression: on"
    );
}

#[test]
fn host_names_fold() {
    assert_eq!(hosts::fold(["n10", "n9", "n8", "n12", "login", "a1.x", "a2.x"]), "a[1-2].x,login,n[8-10,12]");
    assert_eq!(hosts::fold(["n09", "n10", "fe80::1"]), "fe80::1,n[09-10]");
}
