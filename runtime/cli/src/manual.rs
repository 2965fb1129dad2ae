//! Writes the man pages and shell completions in `../generated`, from the commands' own definitions.
//!
//! It runs as a test, so that none of it is in the executable.

use std::{collections::BTreeMap, env, fs, path::Path};

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::roff::{Roff, bold, italic, roman};
use lockstep_settings as settings;

use crate::{Command, wrapper};

/// The names, values and help of an option.
type Row = [&'static str; 3];

const WRAPPER_SETTINGS: [&str; 4] =
    [settings::CC.name(), settings::CXX.name(), settings::FC.name(), settings::CACHE.name()];

struct Page(Roff);

impl Page {
    fn new(name: &str, others: &str, summary: &str, usage: &str) -> Page {
        let mut page = Roff::new();
        page.control("TH", [&*name.to_uppercase(), "1", " ", "Lockstep"]);
        page.control("SH", ["NAME"]).text([roman(format!("{name}, {others} - {summary}"))]);
        page.control("SH", ["SYNOPSIS"]).text([bold(name), roman(" "), roman(usage)]);
        Page(page)
    }

    fn list(mut self, heading: &str, rows: impl IntoIterator<Item = [impl AsRef<str>; 3]>) -> Page {
        self.0.control("SH", [&*heading.to_uppercase()]);
        for [names, values, help] in rows {
            let gap = if names.as_ref().ends_with('=') { "" } else { " " };
            let term = [bold(names.as_ref().replace(' ', ", ")), roman(gap), italic(values.as_ref())];
            self.0.control("TP", []).text(term).text([roman(help.as_ref())]);
        }
        self
    }

    fn finish(self, for_wrappers: bool, see_also: &str) -> String {
        let row = |setting: &settings::Description| {
            let default = Some(setting.default).filter(|it| !it.is_empty());
            let help =
                default.map_or(setting.help.into(), |it| format!("{} The default is {it}.", setting.help));
            [setting.name.into(), String::new(), help]
        };
        let is_wanted =
            |setting: &&settings::Description| WRAPPER_SETTINGS.contains(&setting.name) == for_wrappers;
        let mut page = self.list("Environment", settings::ALL.iter().filter(is_wanted).map(row)).0;
        page.control("SH", ["SEE ALSO"]).text([roman(see_also)]).render()
    }
}

fn mpiexec_page() -> String {
    let usage = "[OPTIONS] PROGRAM [ARGUMENTS] [: [OPTIONS] PROGRAM [ARGUMENTS]]...";
    let page = Page::new("mpiexec", "mpirun", "start an MPI job", usage);
    let sections = lockstep_launcher::options().into_iter();
    let page = sections.fold(page, |page, (heading, rows)| page.list(&format!("Options {heading}"), rows));
    page.finish(false, "lockstep(1), mpicc(1)")
}

fn wrapper_page() -> String {
    let others = "mpicxx, mpic++, mpiCC, mpifort, mpif90, mpif77, mpicc_abi, mpicxx_abi";
    let summary = "run a compiler with MPI's headers and libraries";
    let choices = wrapper::LANGUAGES
        .map(|it| [it.flags.join(" "), "COMMAND".into(), format!("Use this {} compiler", it.name)]);
    let queries = wrapper::QUERIES.iter().map(|&(names, _, help)| [names, "", help]);
    let page = Page::new("mpicc", others, summary, "[OPTIONS] [THE COMPILER'S ARGUMENTS]");
    page.list("Options", choices).list("Queries", queries).finish(true, "lockstep(1), mpiexec(1)")
}

/// The standard gives `mpiexec` long options with one dash, which clap cannot describe.
fn mpiexec_completions() -> [String; 3] {
    let rows: Vec<Row> = lockstep_launcher::options().into_iter().flat_map(|(_, rows)| rows).collect();
    let options = || {
        rows.iter().flat_map(|&[names, values, help]| names.split(' ').map(move |name| [name, values, help]))
    };
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));

    let names = Vec::from_iter(options().map(|[name, ..]| name)).join(" ");
    let bash = format!(
        r#"_mpiexec() {{
    [[ $2 == -* ]] && mapfile -t COMPREPLY < <(compgen -W '{names}' -- "$2")
}}
complete -o bashdefault -o default -F _mpiexec mpiexec mpirun
"#
    );
    let mut zsh = String::from("#compdef mpiexec mpirun\n_arguments \\\n");
    let mut fish = String::new();
    for [name, values, help] in options() {
        let completer = |value| match value {
            "FILE" => "_files",
            "DIR" => "_files -/",
            _ => " ",
        };
        let arguments =
            String::from_iter(values.split_whitespace().map(|it| format!(":{it}:{}", completer(it))));
        zsh += &format!("    {} \\\n", quoted(&format!("*{name}[{}]{arguments}", help.replace(']', r"\]"))));
        let flag = name.strip_prefix("--").map_or(format!("-o {}", &name[1..]), |long| format!("-l {long}"));
        let takes = if values.is_empty() { "" } else { " -r" };
        fish += &format!("complete -c mpiexec -c mpirun {flag}{takes} -d {}\n", quoted(help));
    }
    [bash, zsh + "    '*::program:_normal'\n", fish]
}

fn add_pages(command: &clap::Command, files: &mut BTreeMap<String, Vec<u8>>) {
    let page = clap_mangen::Man::new(command.clone()).source("Lockstep");
    let mut text = Vec::new();
    page.render(&mut text).unwrap();
    files.insert(format!("man/man1/{}", page.get_filename()), text);
    command.get_subcommands().filter(|it| !it.is_hide_set()).for_each(|it| add_pages(it, files));
}

/// By their paths under an install's `share`.
fn files() -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::from([
        ("man/man1/mpiexec.1".into(), mpiexec_page().into()),
        ("man/man1/mpicc.1".into(), wrapper_page().into()),
    ]);
    let mut lockstep = Command::command().disable_help_subcommand(true);
    lockstep.build();
    add_pages(&lockstep, &mut files);

    let shells = [
        (Shell::Bash, "bash-completion/completions/@"),
        (Shell::Zsh, "zsh/site-functions/_@"),
        (Shell::Fish, "fish/vendor_completions.d/@.fish"),
    ];
    for ((shell, path), mpiexec) in shells.into_iter().zip(mpiexec_completions()) {
        let mut text = Vec::new();
        clap_complete::generate(shell, &mut lockstep, "lockstep", &mut text);
        files.extend([(path.replace('@', "lockstep"), text), (path.replace('@', "mpiexec"), mpiexec.into())]);
    }
    files
}

#[test]
fn generated_files_are_fresh() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("generated");
    let rewrite = env::var_os("REWRITE_MANUAL").is_some();
    if rewrite && folder.exists() {
        fs::remove_dir_all(&folder).unwrap();
    }
    for (path, content) in files() {
        let path = folder.join(path);
        if rewrite {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, &content).unwrap();
        }
        let is_fresh = fs::read(&path).is_ok_and(|found| found == content);
        assert!(is_fresh, "{} is stale: run `cargo xtask codegen`", path.display());
    }
}
