//! Pins, against folders and a server on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::thread;

use tar::{EntryType, Header};
use tempfile::TempDir;

use super::*;
use crate::files::{self, Files, Node};
use crate::package::tarball;

pub fn cache_in(folder: &Path, mirror: Option<&Path>) -> Cache {
    let mirror = mirror.map(|mirror| mirror.display().to_string());
    Cache {
        folder: folder.join("cache"),
        mirror,
        upstream: true,
        offline: false,
        clients: Default::default(),
    }
}

fn content() -> Files {
    Files::from([("configure".into(), Node::file("#!/bin/sh\n")), ("src/a.c".into(), Node::file("int a;\n"))])
}

fn archive() -> Vec<u8> {
    tarball::gzip(&tarball::tar("demo-1", &content()).unwrap()).unwrap()
}

fn pin(urls: &[&str]) -> Pin {
    Pin {
        name: "demo".into(),
        version: "1".into(),
        hash: Hash::Archive(hash::bytes(archive())),
        selection: Selection { strip: 1, keep: Vec::new() },
        urls: urls.iter().map(|&url| url.to_owned()).collect(),
        clients: Vec::new(),
    }
}

/// The bytes of an HTTP reply that promises `length` bytes, and has `body`.
pub fn reply(status: u32, length: usize, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status} X\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n").as_bytes(), body]
        .concat()
}

/// Sends each reply in turn. Gives its address, and the requests that it gets.
pub fn serve(replies: Vec<Vec<u8>>) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();
    thread::spawn(move || {
        for reply in replies {
            let (mut stream, _) = listener.accept().unwrap();
            let lines =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            let _ = sender.send(lines.collect());
            stream.write_all(&reply).unwrap();
        }
    });
    (address, requests)
}

#[test]
fn a_download_retries_and_resumes_where_it_was_cut() {
    let (folder, whole) = (TempDir::new().unwrap(), archive());
    let (start, rest) = whole.split_at(50);
    let (server, requests) =
        serve(vec![reply(503, 0, b""), reply(200, whole.len(), start), reply(206, rest.len(), rest)]);
    let tree = cache_in(folder.path(), None).tree(&pin(&[&format!("{server}/demo.tgz")])).unwrap();
    assert_eq!(files::read(&tree).unwrap(), content());
    assert_eq!(
        Vec::from_iter(requests.iter().map(|it| it.contains("range: bytes=50-"))),
        [false, false, true]
    );
}

#[test]
fn damage_from_an_earlier_run_is_downloaded_again() {
    let (folder, whole) = (TempDir::new().unwrap(), archive());
    let (server, _) = serve(vec![reply(206, whole.len() - 4, &whole[4..]), reply(200, whole.len(), &whole)]);
    let (cache, pin) = (cache_in(folder.path(), None), pin(&[&format!("{server}/demo.tgz")]));
    let downloads = Files::from([
        ("demo.tgz".into(), Node::file("bad")),
        ("demo.tgz.partial".into(), Node::file("junk")),
    ]);
    files::mirror(&downloads, &cache.folder.join("downloads/demo")).unwrap();
    cache.tree(&pin).unwrap();
    assert_eq!(fs::read(cache.archive_path(&pin)).unwrap(), whole);
}

#[test]
fn when_no_place_has_it_the_error_lists_each_and_the_repair_works() {
    let folder = TempDir::new().unwrap();
    let (server, _) = serve(vec![reply(404, 0, b""), reply(200, 5, b"other")]);
    let cache = cache_in(folder.path(), Some(&folder.path().join("mirror")));
    let pin = pin(&[&format!("{server}/gone.tgz"), &format!("{server}/changed.tgz")]);
    let error = format!("{:#}", cache.tree(&pin).unwrap_err());
    let place = cache.archive_path(&pin);
    for text in [
        "mirror/demo/gone.tgz: no such file",
        "gone.tgz: HTTP status client error (404",
        &format!("changed.tgz: its hash is {}", hash::bytes("other")),
        &format!("help: put {server}/gone.tgz at {}", place.display()),
    ] {
        assert!(error.contains(text), "{text:?} is not in {error}");
    }
    assert!(files::read(&cache.folder).unwrap().keys().all(|path| path.ends_with(".lock")));

    fs::write(place, archive()).unwrap();
    cache.tree(&pin).unwrap();
}

#[test]
fn offline_asks_no_server_and_a_mirror_comes_before_upstream() {
    let folder = TempDir::new().unwrap();
    let (server, requests) = serve(vec![reply(200, archive().len(), &archive())]);
    let pin = pin(&[&format!("{server}/upstream/demo.tgz")]);
    let mut cache =
        Cache { offline: true, mirror: Some(format!("{server}/mirror/")), ..cache_in(folder.path(), None) };
    assert!(cache.tree(&pin).unwrap_err().to_string().contains("cargo xtask fetch"));
    assert!(requests.try_recv().is_err());
    cache.offline = false;
    cache.tree(&pin).unwrap();
    assert!(requests.recv().unwrap().starts_with("GET /mirror/demo/demo.tgz "));
}

#[test]
fn a_tree_pin_takes_the_same_files_however_they_are_packed() {
    let folder = TempDir::new().unwrap();
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, text) in
        [("other/src/a.c", "int a;\n"), ("other/README", "not kept"), ("other/configure", "#!/bin/sh\n")]
    {
        zip.start_file(name, zip::write::SimpleFileOptions::default().unix_permissions(0o600)).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    let keep = vec!["configure".parse().unwrap(), "src".parse().unwrap()];
    let pin =
        Pin { hash: Hash::Tree(Digest::default()), selection: Selection { strip: 1, keep }, ..pin(&[]) };
    let hashes = [archive(), zip.finish().unwrap().into_inner()].map(|bytes| {
        fs::write(folder.path().join("archive"), bytes).unwrap();
        pin.unpack(&folder.path().join("archive"), &folder.path().join("tree"), None).unwrap()
    });
    assert_eq!(hashes[0], hashes[1]);
    // What `nix-hash --type sha256` prints for these files.
    assert_eq!(hashes[0].to_string(), "bed2aff3e39a004441dbe42dbc4fac1c3330d4cffcf6e4f309d8c5db475900b0");
}

#[test]
fn an_archive_cannot_write_outside_its_folder() {
    use EntryType::{Link, Regular, Symlink};
    let folder = TempDir::new().unwrap();
    let outside = folder.path().join("outside").display().to_string();
    let cases: [&[(EntryType, &str, &str)]; 7] = [
        &[(Regular, "../outside", "")],
        &[(Regular, "a/../../outside", "")],
        &[(Regular, &outside, "")],
        &[(Symlink, "link", ".."), (Regular, "link/outside", "")],
        &[(Symlink, "link", &outside), (Regular, "link", "")],
        &[(Symlink, "a/up", ".."), (Symlink, "a/up/further", ".."), (Regular, "a/up/further/outside", "")],
        &[(Link, "hard", "../archive")],
    ];
    for members in cases {
        let mut tar = tar::Builder::new(Vec::new());
        for &(kind, name, target) in members {
            // The library's own setters refuse such names.
            let mut header = Header::new_old();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
            header.set_entry_type(kind);
            header.set_size(0);
            header.set_cksum();
            tar.append(&header, &[][..]).unwrap();
        }
        let (archive, inside) = (folder.path().join("archive"), folder.path().join("inside"));
        fs::write(&archive, tar.into_inner().unwrap()).unwrap();
        store::empty(&inside).unwrap();
        let result = unpack::unpack(&archive, &Selection { strip: 0, keep: Vec::new() }, &inside);
        assert!(result.is_err() && !Path::new(&outside).exists(), "{members:?}");
    }
}
