//! A container image for every architecture, in one archive that both podman and Docker load.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::tarball::{Tar, gzip, tar};
use super::{Install, SYSTEM_PREFIX};
use crate::arch::Arch;
use crate::files::{self, Files, Node};
use crate::hash;
use crate::pins::{Cache, Pin};
use crate::recipe::Stack;

/// What `recipes/image.toml` pins for the layer below the install.
pub fn base_pins(stack: &Stack) -> impl Iterator<Item = &Pin> {
    let is_base = |name: &str| name.starts_with("image-") && name.ends_with(&stack.arch.to_string());
    stack.tools.values().filter(move |pin| is_base(&pin.name))
}

pub fn image(cache: &Cache, installs: &[Install]) -> Result<(String, Vec<u8>)> {
    let version = &installs[0].plan.identity.version;
    let mut archive = Archive::default();
    let (mut manifests, mut for_docker) = (Vec::new(), Vec::new());
    for install in installs {
        let arch = install.plan.stack.arch.debian_name();
        let layers = [base(cache, &install.plan.stack)?, tar(SYSTEM_PREFIX, &install.files)?];
        let config = json!({
            "architecture": arch,
            "os": "linux",
            "created": "1980-01-01T00:00:00Z",
            "config": {
                "Env": [
                    format!("PATH=/{SYSTEM_PREFIX}/bin:/usr/local/bin:/usr/bin:/bin"),
                    format!("LD_LIBRARY_PATH=/{SYSTEM_PREFIX}/lib"),
                ],
                "Cmd": ["sh"],
                "Labels": {
                    "org.opencontainers.image.title": "Lockstep",
                    "org.opencontainers.image.version": version,
                    "org.opencontainers.image.revision": install.plan.identity.release,
                },
            },
            "rootfs": { "type": "layers", "diff_ids": layers.each_ref().map(|layer| digest(layer)) },
        });
        let config = archive.add("config.v1+json", config.to_string());
        let layers = layers.iter().map(|layer| Ok(archive.add("layer.v1.tar+gzip", gzip(layer)?)));
        let layers = layers.collect::<Result<Vec<_>>>()?;

        // Docker before 25 knows no index, so there the plain tag is the first architecture's.
        let mut tags = vec![format!("lockstep:{version}-{arch}")];
        tags.extend(for_docker.is_empty().then(|| format!("lockstep:{version}")));
        for_docker.push(json!({ "Config": path(&config), "RepoTags": tags, "Layers": Vec::from_iter(layers.iter().map(path)) }));

        let mut manifest =
            archive.add_document("manifest.v1+json", json!({ "config": config, "layers": layers }));
        manifest["platform"] = json!({ "architecture": arch, "os": "linux" });
        manifests.push(manifest);
    }

    let mut index = archive.add_document("index.v1+json", json!({ "manifests": manifests }));
    index["annotations"] = json!({
        "org.opencontainers.image.ref.name": format!("lockstep:{version}"),
        "io.containerd.image.name": format!("docker.io/library/lockstep:{version}"),
    });
    for (name, content) in [
        ("oci-layout", json!({ "imageLayoutVersion": "1.0.0" })),
        ("index.json", json!({ "schemaVersion": 2, "manifests": [index] })),
        ("manifest.json", json!(for_docker)),
    ] {
        archive.0.insert(name.to_owned(), Node::file(content.to_string()));
    }
    Ok((format!("lockstep-{version}.oci.tar"), tar("", &archive.0)?))
}

/// glibc, the C++ runtime, a shell with the usual commands, and one user.
fn base(cache: &Cache, stack: &Stack) -> Result<Vec<u8>> {
    let mut files = Files::new();
    for pin in base_pins(stack) {
        files.extend(files::read(&cache.tree(pin)?)?);
    }
    let busybox = cache.tree(stack.tool("busybox")?)?.join("bin/busybox");
    for command in duct::cmd!(busybox, "--list").read()?.lines() {
        files.entry(format!("bin/{command}")).or_insert(Node::Symlink("busybox".into()));
    }
    let (loader, target) = match stack.arch {
        Arch::X86_64 => ("lib64/ld-linux-x86-64.so.2", "../lib/x86_64-linux-gnu/ld-linux-x86-64.so.2"),
        Arch::Aarch64 => ("lib/ld-linux-aarch64.so.1", "aarch64-linux-gnu/ld-linux-aarch64.so.1"),
    };
    files.insert(loader.into(), Node::Symlink(target.into()));
    files.insert("usr/bin/env".into(), Node::Symlink("../../bin/busybox".into()));
    files.insert("etc/passwd".into(), Node::file("root:x:0:0:root:/root:/bin/sh\n"));
    files.insert("etc/group".into(), Node::file("root:x:0:\n"));
    Tar::default()
        .folder(Path::new("tmp"), 0o1777)?
        .folder(Path::new("root"), 0o700)?
        .files("", &files)?
        .finish()
}

#[derive(Default)]
struct Archive(Files);

impl Archive {
    /// Stores a blob, and gives its descriptor.
    fn add(&mut self, kind: &str, content: impl Into<Vec<u8>>) -> Value {
        let content = content.into();
        let descriptor =
            json!({ "mediaType": media_type(kind), "digest": digest(&content), "size": content.len() });
        self.0.insert(path(&descriptor), Node::File(content));
        descriptor
    }

    fn add_document(&mut self, kind: &str, mut document: Value) -> Value {
        document["schemaVersion"] = json!(2);
        document["mediaType"] = json!(media_type(kind));
        self.add(kind, document.to_string())
    }
}

fn media_type(kind: &str) -> String {
    format!("application/vnd.oci.image.{kind}")
}

fn digest(content: &[u8]) -> String {
    format!("sha256:{}", hash::bytes(content))
}

fn path(descriptor: &Value) -> String {
    format!("blobs/{}", descriptor["digest"].as_str().expect("a descriptor has a digest").replace(':', "/"))
}
