//! Unpacks archives so that the result depends on names and content alone, and stays inside its folder.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use glob::{MatchOptions, Pattern};
use tar::EntryType;

use crate::files;

pub const MAX_BYTES: u64 = 8 << 30;
const MAX_FILES: u32 = 1_000_000;

/// Which files of an archive are wanted.
#[derive(Clone, Debug)]
pub struct Selection {
    /// How many leading folders to drop in a tar or zip file. Debian and conda packages have none.
    pub strip: usize,
    /// Files or folders to keep. Empty for all.
    pub keep: Vec<Pattern>,
}

/// Whether `pattern` names `path` or a folder above it.
pub fn covers(pattern: &Pattern, path: &Path) -> bool {
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    path.ancestors().any(|path| !path.as_os_str().is_empty() && pattern.matches_path_with(path, options))
}

/// `archive` is a tar file (plain, gzip, bzip2 or xz), a zip file, a Debian package or a folder.
pub fn unpack(archive: &Path, selection: &Selection, folder: &Path) -> Result<()> {
    let mut out =
        Output { folder, keep: &selection.keep, strip: 0, bytes: 0, files: 0, symlinks: Vec::new() };
    if archive.is_dir() {
        out.add_folder(archive)?;
    } else {
        let mut reader = BufReader::new(File::open(archive)?);
        match reader.fill_buf()? {
            [b'!', b'<', b'a', b'r', b'c', b'h', b'>', ..] => out.add_deb(reader)?,
            start => {
                out.strip = selection.strip;
                if start.starts_with(b"PK\x03\x04") { out.add_zip(reader) } else { out.add_tar(reader) }
                    .context("cannot unpack it")?;
            }
        }
    }
    ensure!(out.files > 0, "it has none of the wanted files; check `strip` and `keep`");
    // Last, and with their folders made beforehand, so that nothing is ever written through a link.
    out.symlinks.iter().try_for_each(|(path, target)| {
        symlink(target, path).with_context(|| format!("cannot create the link {}", path.display()))
    })
}

struct Output<'a> {
    folder: &'a Path,
    keep: &'a [Pattern],
    strip: usize,
    bytes: u64,
    files: u32,
    symlinks: Vec<(PathBuf, PathBuf)>,
}

impl Output<'_> {
    fn add_folder(&mut self, folder: &Path) -> Result<()> {
        for entry in walkdir::WalkDir::new(folder) {
            let entry = entry?;
            let name = entry.path().strip_prefix(folder)?;
            if entry.file_type().is_symlink() {
                self.add_symlink(name, &entry.path().read_link()?)?;
            } else if entry.file_type().is_file() {
                self.add_file(name, File::open(entry.path())?)?;
            }
        }
        Ok(())
    }

    fn add_deb(&mut self, reader: impl Read) -> Result<()> {
        let mut members = ar::Archive::new(reader);
        while let Some(member) = members.next_entry().transpose()? {
            if member.header().identifier().starts_with(b"data.tar") {
                return self.add_tar(BufReader::new(member));
            }
        }
        bail!("it is not a Debian package")
    }

    fn add_zip(&mut self, reader: BufReader<File>) -> Result<()> {
        let mut members = zip::ZipArchive::new(reader)?;
        for index in 0..members.len() {
            let member = members.by_index(index)?;
            let name = PathBuf::from(member.name());
            if member.is_symlink() {
                self.add_symlink(&name, io::read_to_string(member.take(4096))?.as_ref())?;
            } else if member.is_file() {
                self.add_file(&name, member)?;
            }
        }
        Ok(())
    }

    fn add_tar(&mut self, mut reader: impl BufRead) -> Result<()> {
        let plain: Box<dyn Read> = match reader.fill_buf()? {
            [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(reader)),
            [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(reader)),
            [0xfd, b'7', b'z', ..] => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(reader)),
            _ => Box::new(reader),
        };
        for member in tar::Archive::new(plain.take(MAX_BYTES)).entries()? {
            let member = member?;
            let name = member.path()?.into_owned();
            let target = member.link_name()?.unwrap_or_default().into_owned();
            match member.header().entry_type() {
                EntryType::Regular | EntryType::Continuous => self.add_file(&name, member)?,
                EntryType::Symlink => self.add_symlink(&name, &target)?,
                EntryType::Link if self.wanted(&name)?.is_some() => {
                    let original =
                        self.wanted(&target)?.context("a hard link leads to a file that is not kept")?;
                    self.add_file(&name, &fs::read(self.folder.join(original))?[..])?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The place of a member within the folder, if it is to be kept.
    fn wanted(&self, name: &Path) -> Result<Option<PathBuf>> {
        let parts = || name.components().filter(|&part| part != Component::CurDir);
        ensure!(
            parts().all(|part| matches!(part, Component::Normal(_))),
            "{name:?} lies outside the archive"
        );
        let path: PathBuf = parts().skip(self.strip).collect();
        let kept = self.keep.is_empty() || self.keep.iter().any(|pattern| covers(pattern, &path));
        Ok((kept && !path.as_os_str().is_empty()).then_some(path))
    }

    fn make_room(&mut self, path: &Path) -> Result<PathBuf> {
        self.files += 1;
        ensure!(self.files <= MAX_FILES, "it has more than {MAX_FILES} files");
        let path = self.folder.join(path);
        fs::create_dir_all(path.parent().expect("it lies in the folder"))?;
        Ok(path)
    }

    fn add_file(&mut self, name: &Path, content: impl Read) -> Result<()> {
        let Some(path) = self.wanted(name)? else { return Ok(()) };
        let mut file = File::create(self.make_room(&path)?)?;
        let mut content = content.take(MAX_BYTES - self.bytes);
        let mut start = Vec::new();
        content.by_ref().take(4).read_to_end(&mut start)?;
        self.bytes += io::copy(&mut start.chain(content), &mut file)?;
        ensure!(self.bytes < MAX_BYTES, "it unpacks to more than {} GiB", MAX_BYTES >> 30);
        file.set_permissions(Permissions::from_mode(files::mode(&start)))?;
        // With equal times, make sees no reason to run autoconf again.
        Ok(file.set_modified(UNIX_EPOCH + Duration::from_secs(files::EPOCH))?)
    }

    fn add_symlink(&mut self, name: &Path, target: &Path) -> Result<()> {
        let Some(path) = self.wanted(name)? else { return Ok(()) };
        ensure!(stays_inside(&path, target), "the link {name:?} leads outside the archive, to {target:?}");
        let path = self.make_room(&path)?;
        self.symlinks.push((path, target.to_owned()));
        Ok(())
    }
}

/// Whether a link at the relative `path` leads to a place in the same tree, whatever other links do.
pub fn stays_inside(path: &Path, target: &Path) -> bool {
    let parts = || target.components().filter(|&part| part != Component::CurDir);
    let up = parts().take_while(|&part| part == Component::ParentDir).count();
    up < path.components().count() && parts().skip(up).all(|part| matches!(part, Component::Normal(_)))
}
