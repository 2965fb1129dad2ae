//! Compares what a step made with what was declared for it. A build system that found something on its
//! own, or left a path of the build behind, fails here.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail};
use memchr::memmem;
use object::read::archive::ArchiveFile;
use object::read::elf::{Dyn, ElfFile64, FileHeader, ProgramHeader};
use object::{LittleEndian as Le, Object, ObjectSymbol, elf};

use crate::arch::Arch;
use crate::files::{ELF_MAGIC, Files, Node};
use crate::pins::unpack::{covers, stays_inside};
use crate::recipe::{Choice, Expected};

pub type Elf<'a> = ElfFile64<'a, Le>;

const GLIBC: [&str; 8] = [
    "libc.so.6",
    "libm.so.6",
    "libpthread.so.0",
    "libdl.so.2",
    "librt.so.1",
    "libutil.so.1",
    "ld-linux-x86-64.so.2",
    "ld-linux-aarch64.so.1",
];

pub struct Audit<'a> {
    pub arch: Arch,
    pub glibc: &'a [u32],
    pub expected: &'a Expected,
    pub features: &'a [Choice],
    /// Folders that exist only during the build.
    pub build_paths: &'a [String],
}

#[derive(Default)]
struct Found {
    faults: BTreeSet<String>,
    symbols: BTreeSet<String>,
    /// Those that are not private to one source file.
    global_symbols: BTreeSet<String>,
}

impl Audit<'_> {
    /// Gives the declared files.
    pub fn check(&self, name: &str, mut files: Files) -> Result<Files> {
        let mut found = Found::default();
        let patterns = || self.expected.files.iter().map(|glob| &glob.0);
        for pattern in patterns().filter(|pattern| !files.keys().any(|path| covers(pattern, path.as_ref()))) {
            let others = Vec::from_iter(files.keys().take(8).map(String::as_str)).join(", ");
            found.faults.insert(format!("{pattern} was not installed; these were: [{others}]"));
        }
        files.retain(|path, _| patterns().any(|pattern| covers(pattern, path.as_ref())));
        for (path, node) in &files {
            self.check_file(path, node, &mut found)
                .with_context(|| format!("cannot audit {path} of {name}"))?;
        }
        self.check_symbols(&mut found);
        if !found.faults.is_empty() {
            let faults = Vec::from_iter(found.faults).join("\n  ");
            let help = "correct the build, or declare in the recipe what is wanted";
            bail!("{name} for {} fails its audit\n  {faults}\nhelp: {help}", self.arch);
        }
        Ok(files)
    }

    fn check_file(&self, path: &str, node: &Node, found: &mut Found) -> Result<()> {
        let content = match node {
            Node::File(content) => content,
            Node::Symlink(target) => {
                if !stays_inside(Path::new(path), Path::new(target)) {
                    found.faults.insert(format!("{path} is a link out of the install, to {target}"));
                }
                return Ok(());
            }
        };
        for start in self.build_paths.iter().flat_map(|folder| memmem::find_iter(content, folder)) {
            let text =
                content[start..].iter().take(200).take_while(|it| it.is_ascii_graphic() && **it != b'"');
            let text = String::from_iter(text.map(|&byte| char::from(byte)));
            if !self.expected.paths.iter().any(|allowed| text.starts_with(allowed)) {
                found
                    .faults
                    .insert(format!("{path} holds the absolute path {text}, which is not in `paths`"));
            }
        }
        if content.starts_with(ELF_MAGIC) {
            self.check_elf(path, content, found)?;
        } else if content.starts_with(&object::archive::MAGIC) {
            for member in ArchiveFile::parse(&content[..])?.members() {
                self.check_elf(path, member?.data(&content[..])?, found)?;
            }
        }
        Ok(())
    }

    fn check_elf(&self, path: &str, content: &[u8], found: &mut Found) -> Result<()> {
        let file = Elf::parse(content)?;
        let mut fault = |text: String| found.faults.insert(format!("{path} {text}"));
        let (machine, largest_page) = match self.arch {
            Arch::X86_64 => (elf::EM_X86_64, 4 << 10),
            Arch::Aarch64 => (elf::EM_AARCH64, 64 << 10),
        };
        if file.elf_header().e_machine(Le) != machine {
            fault(format!("is for {:?}", file.architecture()));
        }
        for segment in file.elf_program_headers() {
            if segment.p_type(Le) == elf::PT_LOAD && segment.p_align(Le) < largest_page {
                fault(format!("cannot be loaded by a kernel with {} KiB pages", largest_page >> 10));
            }
        }

        let sections = file.elf_section_table();
        if let Some((entries, strings)) = sections.dynamic(Le, content)? {
            let strings = sections.strings(Le, content, strings)?;
            for entry in entries.iter().filter(|entry| entry.is_string(Le)) {
                let text = String::from_utf8_lossy(entry.string(Le, strings)?).into_owned();
                match entry.tag32(Le) {
                    Some(elf::DT_NEEDED)
                        if !GLIBC.contains(&&*text) && !self.expected.libraries.contains(&text) =>
                    {
                        fault(format!("needs {text}, which is not in `libraries`"));
                    }
                    Some(elf::DT_RPATH | elf::DT_RUNPATH)
                        if !text.split(':').all(|it| it.starts_with("$ORIGIN")) =>
                    {
                        fault(format!("looks for libraries in {text}, which does not move with the install"));
                    }
                    _ => {}
                }
            }
        }
        if let Some((mut needs, strings)) = sections.gnu_verneed(Le, content)? {
            let strings = sections.strings(Le, content, strings)?;
            while let Some((_, mut versions)) = needs.next()? {
                while let Some(version) = versions.next()? {
                    let name = String::from_utf8_lossy(version.name(Le, strings)?);
                    let Some(number) = name.strip_prefix("GLIBC_") else { continue };
                    let number =
                        Vec::from_iter(number.split('.').map(|part| part.parse().unwrap_or(u32::MAX)));
                    if &number[..] > self.glibc {
                        fault(format!("needs {name}, which is newer than dist.toml's `glibc`"));
                    }
                }
            }
        }
        for symbol in file.symbols().chain(file.dynamic_symbols()) {
            let name = String::from_utf8_lossy(symbol.name_bytes()?).into_owned();
            found.global_symbols.extend(symbol.is_global().then(|| name.clone()));
            found.symbols.insert(name);
        }
        Ok(())
    }

    fn check_symbols(&self, Found { faults, symbols, global_symbols }: &mut Found) {
        for symbol in self.expected.symbols.iter().filter(|&symbol| !symbols.remove(symbol)) {
            faults.insert(format!("the symbol {symbol} is missing"));
        }
        for Choice { name, enabled, symbol, .. } in self.features {
            match symbol {
                Some(symbol) if symbols.remove(symbol) != *enabled => {
                    let (state, verb) = if *enabled { ("on", "missing") } else { ("off", "there") };
                    faults
                        .insert(format!("the feature {name} is {state}, but its symbol {symbol} is {verb}"));
                }
                _ => {}
            }
        }
        let forbidden =
            |symbol: &&String| self.expected.forbidden_symbols.iter().any(|it| it.0.matches(symbol));
        for symbol in symbols.intersection(global_symbols).filter(forbidden) {
            faults.insert(format!("the symbol {symbol} belongs to no declared feature"));
        }
    }
}
