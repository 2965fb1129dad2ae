//! The software bill of materials, in CycloneDX 1.5.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::Install;
use crate::pins::{Hash, Pin};
use crate::recipe::{MPI, Source};

/// Where it lies in an install.
pub const PATH: &str = "share/lockstep/sbom.cdx.json";

/// What each compiler puts in the result: Rust's standard library; zig's start-up code and LLVM's runtimes.
const COMPILERS: [(&str, &str); 2] =
    [("rust", "MIT OR Apache-2.0"), ("zig", "MIT AND Apache-2.0 WITH LLVM-exception")];

pub fn sbom(install: &Install) -> Result<Vec<u8>> {
    let (plan, identity) = (install.plan, &install.plan.identity);
    let mut components = Vec::new();
    let mut graph = Vec::new();
    for package in &plan.stack.packages {
        let mut entry = component("generic", &package.name, &package.version, &package.licence);
        if let Source::Pin(pin) = &package.source {
            add_origin(&mut entry, pin);
        }
        let configuration = identity.dependencies[&package.name].configuration.iter();
        entry["properties"] = configuration.map(|item| property("configuration", item)).collect();
        if package.shipped {
            entry["type"] = json!("application");
        }
        let needs =
            plan.stack.packages.iter().filter(|it| it.name != MPI && package.dependencies.contains(&it.name));
        let needs = Vec::from_iter(needs.map(|it| purl("generic", &it.name, &it.version)));
        graph.push(json!({ "ref": entry["bom-ref"], "dependsOn": needs }));
        components.push(entry);
    }
    for (name, licence) in COMPILERS {
        components.push(component("generic", name, &plan.stack.tool(name)?.version, licence));
    }
    for line in BTreeSet::from_iter(install.crates.lines()) {
        let [name, version, licence] = Vec::from_iter(line.splitn(3, ' '))[..] else { continue };
        // Old crates write MIT/Apache-2.0.
        let mut entry = component("cargo", name, version, &licence.replace(" / ", "/").replace('/', " OR "));
        if let Some(pin) =
            plan.crates.iter().find(|it| it.name == format!("crates/{name}") && it.version == version)
        {
            add_origin(&mut entry, pin);
        }
        components.push(entry);
    }

    let mut own = component("generic", "lockstep", &identity.version, env!("CARGO_PKG_LICENSE"));
    own["type"] = json!("application");
    let facts = [
        ("arch", identity.arch.clone()),
        ("release", identity.release.to_string()),
        ("build", identity.build.to_string()),
    ];
    let features =
        identity.features.iter().map(|(name, it)| property(&format!("feature:{name}"), it.state()));
    own["properties"] = facts.iter().map(|(name, value)| property(name, value)).chain(features).collect();
    graph.push(json!({ "ref": own["bom-ref"], "dependsOn": Vec::from_iter(components.iter().map(|it| &it["bom-ref"])) }));

    // The serial number must differ between builds and repeat with them, as the fingerprint does.
    let id = identity.build.to_string();
    let serial =
        format!("urn:uuid:{}-{}-5{}-8{}-{}", &id[..8], &id[8..12], &id[13..16], &id[17..20], &id[20..32]);
    Ok(serde_json::to_vec_pretty(&json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "serialNumber": serial,
        "version": 1,
        "metadata": { "component": own },
        "components": components,
        "dependencies": graph,
    }))?)
}

fn purl(kind: &str, name: &str, version: &str) -> String {
    format!("pkg:{kind}/{name}@{version}").replace('+', "%2B")
}

fn component(kind: &str, name: &str, version: &str, licence: &str) -> Value {
    let purl = purl(kind, name, version);
    let licences = Vec::from_iter((!licence.is_empty()).then(|| json!({ "expression": licence })));
    json!({ "type": "library", "bom-ref": purl, "purl": purl, "name": name, "version": version, "licenses": licences })
}

fn add_origin(component: &mut Value, pin: &Pin) {
    if let Hash::Archive(digest) = pin.hash {
        component["hashes"] = json!([{ "alg": "SHA-256", "content": digest }]);
    }
    if let Some(url) = pin.urls.first() {
        component["externalReferences"] = json!([{ "type": "distribution", "url": url }]);
    }
}

fn property(name: &str, value: &str) -> Value {
    json!({ "name": format!("lockstep:{name}"), "value": value })
}
