//! The steps for each architecture, and the fingerprints that follow from them before anything is built.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use lockstep_identity::{Dependency, Digest, Identity};

use super::step::{Input, Inputs};
use super::{recipe, runtime};
use crate::files::{self, Files};
use crate::hash::Hasher;
use crate::package::extras;
use crate::pins::Pin;
use crate::recipe::{MPI, Request, Stack};

pub struct Plan {
    pub stack: Stack,
    pub identity: Identity,
    /// The last step of each package, and of the runtime as [`MPI`].
    pub steps: Inputs,
    /// Files that are shipped as they are.
    pub extras: Files,
    pub crates: Vec<Pin>,
}

/// One plan for each architecture.
pub fn plans(root: &Path, request: &Request) -> Result<Vec<Plan>> {
    let sources = runtime::Sources::read(root)?;
    let extras = extras::files(root)?;
    let plan = |stack| {
        let (steps, identity) = (steps(&stack, &sources)?, describe(&stack)?);
        Ok(Plan { stack, identity, steps, extras: extras.clone(), crates: sources.crates().to_vec() })
    };
    let mut plans = request.resolve(root)?.into_iter().map(plan).collect::<Result<Vec<_>>>()?;

    // A step's key covers its sources, crates, tools and flags, and those of all steps before it.
    let mut hasher = Hasher::default();
    hasher.add(files::digest(&extras).0);
    for plan in &plans {
        hasher.add(serde_json::to_vec(&plan.identity)?).add(super::step::key(&plan.steps).0);
        for package in &plan.stack.packages {
            hasher.add(&package.name).add(&package.licence).add([u8::from(package.shipped)]);
            package.expected.files.iter().fold(&mut hasher, |hasher, glob| hasher.add(glob.0.as_str()));
        }
    }
    let release = hasher.finish();
    for Plan { identity, steps, .. } in &mut plans {
        identity.release = release;
        identity.build = hasher.add(release.0).add(&identity.arch).add(super::step::key(steps).0).finish();
    }
    Ok(plans)
}

fn steps(stack: &Stack, sources: &runtime::Sources) -> Result<Inputs> {
    let mut steps = Inputs::new();
    let mounts = |steps: &Inputs, names: &[String]| -> Inputs {
        names.iter().map(|name| (format!("deps/{name}"), steps[name].clone())).collect()
    };
    for linked in [true, false] {
        for package in stack.packages.iter().filter(|package| package.linked == linked) {
            let step = recipe::step(stack, package, mounts(&steps, &package.dependencies))?;
            steps.insert(package.name.clone(), Input::Step(Arc::new(step)));
        }
        if linked {
            let libraries = mounts(&steps, &Vec::from_iter(steps.keys().cloned()));
            steps.insert(MPI.to_owned(), Input::Step(Arc::new(runtime::link(stack, sources, libraries)?)));
        }
    }
    Ok(steps)
}

/// An identity without its fingerprints.
fn describe(stack: &Stack) -> Result<Identity> {
    let mut dependencies =
        BTreeMap::from_iter(stack.packages.iter().map(|it| (it.name.clone(), it.describe())));
    // Code from both compilers' own libraries is in what ships.
    for tool in ["rust", "zig"] {
        let version = stack.tool(tool)?.version.clone();
        dependencies.insert(tool.to_owned(), Dependency { version, configuration: Vec::new() });
    }
    Ok(Identity {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        arch: stack.arch.to_string(),
        release: Digest::default(),
        build: Digest::default(),
        features: stack.features.clone(),
        dependencies,
    })
}
