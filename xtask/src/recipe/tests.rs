//! Recipes, right and wrong.

use tempfile::TempDir;

use super::*;
use crate::files::{Files, Node};
use crate::package::tarball;
use crate::pins::tests::{cache_in, reply, serve};

/// A copy of the project's own recipes, to edit.
struct Copy(TempDir);

impl Copy {
    fn new() -> Copy {
        let folder = TempDir::new().unwrap();
        files::mirror(&files::read(&crate::root().join("recipes")).unwrap(), folder.path()).unwrap();
        Copy(folder)
    }

    fn edit(self, file: &str, from: &str, to: &str) -> Copy {
        let path = self.0.path().join(file);
        let text = fs::read_to_string(&path).unwrap();
        assert!(text.contains(from), "{file} lacks {from}");
        fs::write(path, text.replace(from, to)).unwrap();
        self
    }

    fn request(&self, with: &[&str], features: &[&str]) -> Request {
        Request {
            features: features.iter().map(|feature| feature.parse().unwrap()).collect(),
            with: with.iter().map(|&recipe| recipe.to_owned()).collect(),
            recipes: Some(self.0.path().to_owned()),
        }
    }

    fn error(&self, with: &[&str], features: &[&str]) -> String {
        let error = self.request(with, features).resolve(crate::root()).err().expect("it is a mistake");
        format!("{error:#}").replace(&self.0.path().display().to_string(), "recipes")
    }

    fn release(&self, with: &[&str], features: &[&str]) -> String {
        let plans = crate::build::plan::plans(crate::root(), &self.request(with, features)).unwrap();
        let [x86_64, aarch64] = [&plans[0].identity, &plans[1].identity];
        assert!(x86_64.release == aarch64.release && x86_64.build != aarch64.build);
        x86_64.release.to_string()
    }
}

#[test]
fn a_mistake_points_at_its_line_and_suggests_the_fix() {
    let expected = r#"unknown key `dependancies`
 --> recipes/ray/recipe.toml:5:1
  |
5 | dependancies = ["mpi", "zlib"]
  | ^^^^^^^^^^^^
  |
  = help: did you mean `dependencies`?"#;
    assert_eq!(
        Copy::new().edit("ray/recipe.toml", "dependencies", "dependancies").error(&["ray"], &[]),
        expected
    );
}

#[test]
fn each_kind_of_mistake_is_named() {
    let (ray, dist) = ("ray/recipe.toml", "dist.toml");
    for (file, from, to, words) in [
        (ray, "aarch64 = true", "arm64 = true", "did you mean `aarch64`?"),
        (ray, "aarch64 = true, ", "", "`aarch64` is missing"),
        (ray, "\"zlib\"]", "\"zlob\"]", "did you mean `zlib`?"),
        (ray, "\"make\"", "\"scons\"", "the choices are autotools, cmake, make, cargo"),
        (ray, "\"3122", "\"", "a hash has 64 hexadecimal digits"),
        (ray, "\"2.3.1\"", "2.3", "expected a string"),
        (ray, "\"2.3.1\"", "\"../2\"", "this is not a version"),
        (ray, "format = 1", "format = 2\nnews = true", "reads only format 1"),
        (ray, "format = 1", "", "start the file with `format = 1`"),
        (ray, "format = 1", "format = 1\npatches = [\"gone.patch\"]", "No such file"),
        (ray, "\"bin/Ray\" =", "\"../Ray\" =", "must be a relative path"),
        (ray, "[\"bin/Ray\"]", "[]", "the result has no files"),
        (ray, "[build]", "[build", "]"),
        (
            "zlib/recipe.toml",
            "format = 1",
            "format = 1\ndependencies = [\"ray\"]",
            "cycle: ray -> zlib -> ray",
        ),
        (dist, "[\"hwloc\"]", "[\"ray\"]", "cycle: mpi -> ray -> mpi"),
        (dist, "\"job\", x86_64 = true", "\"job\", x86_64 = false", "`compression` is pinned differently"),
        (dist, "[aarch64]", "[riscv64]", "unknown key `riscv64`"),
    ] {
        let error = Copy::new().edit(file, from, to).error(&["ray"], &[]);
        assert!(
            error.contains(words) && error.contains(&format!("--> recipes/{file}:")),
            "{words:?} is not in {error}"
        );
    }
    assert!(Copy::new().error(&["rey"], &[]).contains("ray"));
    assert!(Copy::new().error(&[], &["compresion=off"]).ends_with("did you mean `compression`?"));
    assert!(Copy::new().error(&[], &["ray.zlib=off"]).starts_with("unknown feature `ray.zlib`"));
}

#[test]
fn the_release_changes_with_all_that_shapes_a_build_and_with_nothing_else() {
    let hwloc = |from, to| Copy::new().edit("hwloc/recipe.toml", from, to).release(&[], &[]);
    let plain = Copy::new().release(&[], &[]);
    for same in [
        hwloc("\n", "\r\n"),
        hwloc("# The launcher", "\u{feff}# Our launcher"),
        hwloc("download.open-mpi.org", "mirror.example"),
        Copy::new().edit("ray/recipe.toml", "-O2", "-O3").release(&[], &["compression=on"]),
    ] {
        assert_eq!(same, plain);
    }
    let others = [
        plain,
        hwloc("--without-x", "--with-x"),
        hwloc("\"06a0", "\"16a0"),
        hwloc("io = { x86_64 = false, aarch64 = false", "io = { x86_64 = false, aarch64 = true"),
        Copy::new().edit("dist.toml", "-Ctarget-cpu=generic", "-Ctarget-cpu=neoverse-n1").release(&[], &[]),
        Copy::new().edit("dist.toml", "\"2.17\"", "\"2.28\"").release(&[], &[]),
        Copy::new().edit("toolchain.toml", "\"b5bb", "\"05bb").release(&[], &[]),
        Copy::new().release(&[], &["compression=off"]),
        Copy::new().release(&[], &["hwloc.io=on"]),
        Copy::new().release(&["ray"], &[]),
        Copy::new().release(&["ray", "zlib"], &[]),
    ];
    assert_eq!(BTreeSet::from_iter(&others).len(), others.len());
}

#[test]
fn a_recipe_is_added_and_its_pin_moved_with_comments_kept() {
    let archive = |text| {
        let files = Files::from([("configure".into(), Node::file(text)), ("COPYING".into(), Node::file(""))]);
        tarball::tar("demo", &files).unwrap()
    };
    let [old, new] = [archive("1"), archive("2")];
    let (server, requests) =
        serve(vec![reply(200, old.len(), &old), reply(200, new.len(), &new), reply(404, 0, b"")]);
    let (copy, folder) = (Copy::new(), TempDir::new().unwrap());
    let cache = cache_in(folder.path(), None);

    edit::add(&cache, copy.0.path(), "demo", &format!("{server}/demo-4.9.tar"), "4.9", "MIT").unwrap();
    let copy = copy.edit("demo/recipe.toml", "version = \"4.9\"", "# why\nversion   =   \"4.9\" # the last");
    let stacks = copy.request(&["demo"], &[]).resolve(crate::root()).unwrap();
    let demo = stacks[0].packages.last().unwrap();
    assert_eq!(
        (demo.build.system, &demo.licence_files[..]),
        (System::Autotools, &["COPYING".to_owned()][..])
    );

    let file = copy.0.path().join("demo/recipe.toml");
    let hash = |bytes| crate::hash::bytes(bytes).to_string();
    let moved =
        fs::read_to_string(&file).unwrap().replace("\"4.9\"", "\"5.0\"").replace(&hash(&old), &hash(&new));
    edit::pin(&cache, &file, "demo", Some("5.0"), &[]).unwrap();
    assert!(requests.iter().nth(1).unwrap().starts_with("GET /demo-5.0.tar "));
    assert_eq!(fs::read_to_string(&file).unwrap(), moved);

    edit::pin(&cache, &file, "demo", Some("6.0"), &[]).unwrap_err();
    assert_eq!(fs::read_to_string(&file).unwrap(), moved);
}
