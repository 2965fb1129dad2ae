//! Reaching another host, and finding the install there.
//!
//! The remote command is always just `/bin/sh`, and the script goes to its input. So nothing is ever quoted for
//! the user's login shell, whichever that is, and nothing shows in a command line.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::Path,
    process::Command,
};

use anyhow::{Context, Result};
use lockstep_identity::{Identity, manifest};
use lockstep_install::Install;
use serde::{Deserialize, Serialize};

/// Starts the line that a script prints when it finds no install.
const MISSING: &str = "lockstep-missing\t";

/// The command that reaches other hosts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ssh(Vec<String>);

impl Ssh {
    pub fn from_settings() -> Result<Ssh> {
        Ssh::parse(&lockstep_settings::SSH.get()?)
    }

    pub fn parse(command: &str) -> Result<Ssh> {
        let words = shlex::split(command).filter(|words| !words.is_empty());
        words.map(Ssh).with_context(|| format!("the ssh command {command:?} is empty or has an open quote"))
    }

    pub fn program(&self) -> &str {
        &self.0[0]
    }

    /// Runs `/bin/sh` on `host`, which reads a script from this command's input.
    pub fn command(&self, host: &str) -> Command {
        let mut command = Command::new(self.program());
        command.args(&self.0[1..]);
        if Path::new(self.program()).ends_with("ssh") {
            // No terminal, no X11, and no question that nobody is there to answer.
            command.args(["-T", "-x", "-o", "BatchMode=yes"]);
        }
        command.args([host, "/bin/sh"]);
        command
    }
}

/// Quotes any bytes as one word for `/bin/sh`.
pub fn quote(word: impl AsRef<OsStr>) -> Vec<u8> {
    let parts: Vec<_> = word.as_ref().as_bytes().split(|&byte| byte == b'\'').collect();
    [b"'".as_slice(), &parts.join(br"'\''".as_slice()), b"'"].concat()
}

/// Where to look for the install on another host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Search {
    /// Words for the shell, best first.
    places: Vec<u8>,
}

/// What a search reported when it found nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Missing {
    pub arch: String,
    /// Each place, and what is wrong with it.
    pub tried: String,
}

impl Search {
    /// The usual places: this install's own path; that path with the other host's architecture in place of
    /// ours; the `current` link of a shipped install; the user's own shipped install; a copy that
    /// `mpiexec --ship` left; and `PATH`.
    pub fn own(install: &Install) -> Search {
        let mut places = vec![quote(&install.prefix)];
        let arch = &Identity::own().arch;
        if let Some((before, after)) = install.prefix.to_str().and_then(|prefix| prefix.rsplit_once(arch)) {
            places.push([quote(before), b"\"$arch\"".into(), quote(after)].concat());
        }
        if let Some(installs) = install.prefix.parent().filter(|parent| parent.ends_with("installs")) {
            places.push(quote(installs.with_file_name("current")));
        }
        places.push(b"\"$HOME/.lockstep/current\" \"$copied\" \"${found%/*/*}\"".into());
        Search { places: places.join(&b' ') }
    }

    /// This one place. A relative one starts at the home folder there.
    pub fn only(prefix: &OsString) -> Search {
        Search { places: quote(prefix) }
    }

    /// Commands that set `$prefix` and `$arch`, or else print a line for [`Missing::in_line`] and exit.
    ///
    /// They take the first install of the host's architecture that is of our release, or failing that of any.
    /// They start as few processes as they can, as every launch waits for them.
    pub fn script(&self) -> Vec<u8> {
        let (release, manifest) = (Identity::own().release, manifest::PATH);
        let short = release.short();
        let before = format!(
            r#"arch=$(uname -m) prefix= tried=
for copied in "$HOME"/.lockstep/installs/*-{short}-"$arch"-*; do [ -d "$copied" ] || copied=; done
found=; command -v lockstep >/dev/null && found=$(readlink -f "$(command -v lockstep)")
for place in "#
        );
        let after = format!(
            r#"; do
    [ -n "$place" ] || continue
    if [ ! -x "$place/bin/lockstep" ]; then tried="$tried, $place"; continue; fi
    about=
    [ -r "$place/{manifest}" ] && while read -r line; do
        case $line in '"arch":'*) about=$line ;; '"release":'*) about=$about$line; break ;; esac
    done <"$place/{manifest}"
    case $about in
    *\""$arch"\"*{release}*) prefix=$place; break ;;
    *\""$arch"\"* | '') prefix=${{prefix:-$place}} ;;
    *) about=${{about#*: \"}}; tried="$tried, $place (it is for ${{about%%\"*}})" ;;
    esac
done
if [ -z "$prefix" ]; then
    printf '\n{MISSING}%s\t%s\t%s\n' "$SLURMD_NODENAME" "$arch" "${{tried#, }}"
    exit 1
fi
"#
        );
        [before.as_bytes(), &self.places, after.as_bytes()].concat()
    }
}

/// A script that runs `commands`, which end in a [`Search::script`], and then becomes the daemon. The braces
/// make the shell read all of it first, so that the daemon's input starts clean.
pub(crate) fn daemon_script(commands: &[u8]) -> Vec<u8> {
    [b"{\n", commands, b"exec \"$prefix/bin/lockstep\" daemon\n}\n"].concat()
}

impl Missing {
    /// Also gives the host's name in Slurm, if Slurm ran the script.
    pub fn in_line(line: &str) -> Option<(&str, Missing)> {
        let mut fields = line.strip_prefix(MISSING)?.splitn(3, '\t');
        Some((fields.next()?, Missing { arch: fields.next()?.into(), tried: fields.next()?.into() }))
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use lockstep_identity::{Digest, Manifest};

    use super::*;

    fn install(prefix: &Path, identity: Identity) {
        fs::create_dir_all(prefix.join("bin")).unwrap();
        fs::create_dir_all(prefix.join("share/lockstep")).unwrap();
        symlink("/bin/true", prefix.join("bin/lockstep")).unwrap();
        fs::write(prefix.join(manifest::PATH), Manifest::new(identity, [].into()).encode()).unwrap();
    }

    fn found(search: &Search, home: &Path) -> String {
        let script = [search.script(), b"printf %s \"$prefix\"".into()].concat();
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(OsStr::from_bytes(&script)).env("HOME", home).env("PATH", "/usr/bin:/bin");
        String::from_utf8(shell.output().unwrap().stdout).unwrap()
    }

    #[test]
    fn the_search_prefers_our_release_and_reports_what_it_tried() {
        let home = tempfile::tempdir().unwrap();
        let (own, shipped) = (home.path().join("it's \"$x\" é"), home.path().join(".lockstep/current"));
        let search = Search::own(&Install { prefix: own.clone() });

        install(&own, Identity { arch: "vax".into(), ..Identity::own().clone() });
        let report = found(&search, home.path());
        let (_, missing) = report.lines().find_map(Missing::in_line).unwrap();
        assert_eq!(missing.tried, format!("{} (it is for vax), {}", own.display(), shipped.display()));

        fs::remove_dir_all(&own).unwrap();
        install(&own, Identity { release: Digest([1; 32]), ..Identity::own().clone() });
        assert_eq!(Path::new(&found(&search, home.path())), own);
        install(&shipped, Identity::own().clone());
        assert_eq!(Path::new(&found(&search, home.path())), shipped);
    }
}
