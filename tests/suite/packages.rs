//! Each kind of package, given to the real tool that reads it.

use std::fs;
use std::process::Command;

use lockstep_tests::Arch::X86_64;
use lockstep_tests::{Arch, Fixture, Run, Test, checkout, dist, scratch, tarball, xtask};

use crate::building::{sh, sh_with_mounts, unpack};

const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const FORMATS: [&str; 4] = ["--format=tar", "--format=oci", "--format=deb", "--format=rpm"];

pub static PACKAGES: Fixture = Fixture {
    name: "packages",
    prepare: |folder| drop(xtask().args(["dist", "--out"]).arg(folder).args(FORMATS).run().succeeds()),
};

static VALIDATOR: Fixture = Fixture {
    name: "cyclonedx",
    prepare: |folder| {
        if !folder.join("cyclonedx").exists() {
            let package = "cyclonedx-python-lib[json-validation]==11.*";
            Command::new("pip")
                .args(["install", "--quiet", package, "--target"])
                .arg(folder)
                .run()
                .succeeds();
        }
    },
};

pub fn tests() -> Vec<Test> {
    let packaged = [
        Test::new("dpkg_installs_and_removes_the_deb", deb),
        Test::new("rpm_installs_and_removes_the_rpm", rpm),
        Test::new("docker_loads_and_runs_the_image", docker),
        Test::new("podman_loads_and_runs_the_image", podman),
    ];
    let others = [
        Test::new("one_command_starts_a_cluster", cluster).limit(900).slow(),
        Test::new("the_sbom_is_valid_and_every_part_has_its_licence", sbom).needs(&VALIDATOR),
        Test::new("the_modulefile_and_pkg_config_follow_a_moved_install", moved),
        Test::new("minisign_accepts_the_signatures", signatures),
    ];
    let packaged = packaged.map(|test| test.needs(&PACKAGES).arches(&Arch::ALL));
    packaged.into_iter().chain(others).map(Test::on_machine).collect()
}

/// Runs a package manager's commands on the folder `root`.
fn installs_and_removes(package: &str, install: &str, remove: &str) {
    let run = |script: &str| sh_with_mounts(script).arg(PACKAGES.path().join(package)).run().succeeds();
    run(install);
    run("root/opt/lockstep/bin/lockstep verify");
    // No name that another MPI has.
    let outside = run("cd root; find . ! -type d ! -path './opt/lockstep/*' ! -path './var/*'").stdout;
    assert!(
        outside.lines().count() == 2 && outside.lines().all(|path| path.contains("/lockstep")),
        "{outside}"
    );
    run(remove);
    assert_eq!(run("find root -name 'lockstep*'").stdout, "");
}

fn deb() {
    let dpkg = r#"PATH=$PATH:/usr/sbin:/sbin dpkg --root=root --log=log --force-depends"#;
    let install = format!(r#"mkdir -p root/var/lib/dpkg; {dpkg} --install "$1""#);
    installs_and_removes(
        &format!("lockstep_{VERSION}-1_amd64.deb"),
        &install,
        &format!("{dpkg} --purge lockstep"),
    );
    let arm = PACKAGES.path().join(format!("lockstep_{VERSION}-1_arm64.deb"));
    sh(r#"dpkg-deb --field "$1""#)
        .arg(arm)
        .run()
        .succeeds()
        .prints(&["Architecture: arm64", "libc6 (>= 2.17)"]);
}

fn rpm() {
    let rpm = r#"rpm --root "$PWD/root" --dbpath /var/lib/rpm --nodeps"#;
    let install = format!(r#"rpm --checksig "$1"; {rpm} --install "$1"; {rpm} --verify lockstep"#);
    installs_and_removes(
        &format!("lockstep-{VERSION}-1.x86_64.rpm"),
        &install,
        &format!("{rpm} --erase lockstep"),
    );
    let arm = PACKAGES.path().join(format!("lockstep-{VERSION}-1.aarch64.rpm"));
    sh(r#"rpm -qip --requires "$1""#)
        .arg(arm)
        .run()
        .succeeds()
        .prints(&["Architecture: aarch64", "glibc >= 2.17"]);
}

fn runs_the_image(script: &str) {
    let job = "lockstep verify && mpiexec -n 3 sh -c 'echo rank $PMI_RANK'";
    let image = PACKAGES.path().join(format!("lockstep-{VERSION}.oci.tar"));
    let outcome = sh(script).arg(image).arg(job).env("IMAGE", format!("lockstep:{VERSION}")).run();
    outcome.succeeds().prints(&["files match the manifest", "rank 0", "rank 2", "arm64"]);
}

fn docker() {
    runs_the_image(
        r#"docker load --input "$1"
        trap 'docker rmi $IMAGE $IMAGE-amd64 $IMAGE-arm64' EXIT
        docker run --rm --pull never --network none $IMAGE sh -c "$2"
        docker inspect --format '{{.Architecture}}' $IMAGE-arm64"#,
    );
}

fn podman() {
    runs_the_image(
        r#"state=$(mktemp -d); trap 'rm -rf "$state"' EXIT
        podman="podman --root $state/root --runroot $state/run --storage-driver vfs --runtime runc"
        limits="--ulimit nofile=1024 --ulimit nproc=1024" # podman's own exceed what some machines allow
        $podman load --input "$1"
        $podman run --rm --pull never --network none --cgroup-manager cgroupfs $limits $IMAGE sh -c "$2"
        $podman inspect --format '{{.Architecture}}' "$($podman pull --quiet --arch arm64 "oci-archive:$1")""#,
    );
}

fn cluster() {
    let script = r#"export COMPOSE_PROJECT_NAME=lockstep-test
        trap 'docker-compose --file "$1/compose.yaml" down --volumes --rmi all' EXIT
        "$1/up""#;
    sh(script)
        .arg(checkout().join("images/cluster"))
        .run()
        .succeeds()
        .prints(&["on node1", "on node2", "on node3"]);
}

fn sbom() {
    let install = unpack(&tarball(&dist(), X86_64));
    let script = r#"
import json, sys
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
text = open(sys.argv[1]).read()
problem = JsonStrictValidator(SchemaVersion.V1_5).validate_str(text)
assert not problem, problem
for part in json.loads(text)["components"]:
    assert part["licenses"], part
    print(part["name"] + "-" + part["version"] if part["purl"].startswith("pkg:cargo/") else part["name"])
"#;
    let mut python = Command::new("python3");
    python.args(["-c", script]).arg(dist().join(format!("lockstep-{VERSION}-x86_64-linux.cdx.json")));
    let parts = python
        .env("PYTHONPATH", VALIDATOR.path())
        .run()
        .succeeds()
        .prints(&["hwloc\n", "rust\n", "serde-1."]);
    for part in parts.stdout.lines() {
        assert!(
            fs::read_dir(install.join("share/licenses").join(part)).is_ok(),
            "{part} has no licence text"
        );
    }
}

fn moved() {
    let moved = scratch().join("moved");
    fs::rename(unpack(&tarball(&dist(), X86_64)), &moved).unwrap();
    let script = r#"mkdir -p site/lockstep; ln -s "$PWD"/moved/share/modulefiles/lockstep/* site/lockstep/
        eval "$(MODULEPATH=$PWD/site modulecmd sh load lockstep)"
        command -v mpiexec
        cc moved/share/lockstep/examples/hello.c $(pkg-config --cflags --libs mpi)
        unset LD_LIBRARY_PATH; ./a.out"#;
    sh(script).run().succeeds().prints(&[&format!("{}/bin/mpiexec\n", moved.display())]);
}

fn signatures() {
    sh("minisign -G -W -p public -s secret; minisign -G -W -p other -s other-secret").run().succeeds();
    for out in ["signed", "again"] {
        let mut dist = xtask();
        dist.args(["dist", "--arch=x86_64", "--out"]).arg(scratch().join(out));
        dist.arg("--sign").arg(scratch().join("secret")).run().succeeds();
    }
    unpack(&tarball(&scratch().join("signed"), X86_64));
    sh("diff -r signed again; minisign -V -p public -m signed/SHA256SUMS").run().succeeds();
    sh("minisign -V -p public -m install/share/lockstep/manifest.json").run().succeeds();
    sh("install/bin/lockstep verify; install/bin/lockstep verify --key public").run().succeeds();
    sh("install/bin/lockstep verify --key other").run().fails();
    sh("echo >>install/share/lockstep/manifest.json; install/bin/lockstep verify --key public").run().fails();
}
