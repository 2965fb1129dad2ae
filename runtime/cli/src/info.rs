//! `lockstep info`.

use std::{
    env,
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use lockstep_identity::Identity;
use lockstep_install::Install;
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Options {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// List the LOCKSTEP_* variables instead
    #[arg(long)]
    settings: bool,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let out = &mut io::stdout().lock();
    match (options.settings, options.json) {
        (false, false) => write_identity(out)?,
        (false, true) => writeln!(out, "{:#}", identity_json()?)?,
        (true, false) => write_settings(out)?,
        (true, true) => writeln!(out, "{:#}", settings_json())?,
    }
    Ok(ExitCode::SUCCESS)
}

fn write_identity(out: &mut impl Write) -> Result<()> {
    let identity = Identity::own();
    writeln!(out, "version     {}", identity.version)?;
    writeln!(out, "arch        {}", identity.arch)?;
    writeln!(out, "release     {}", identity.release)?;
    writeln!(out, "build       {}", identity.build)?;
    writeln!(out, "prefix      {}", Install::own()?.prefix.display())?;
    for (name, feature) in &identity.features {
        writeln!(out, "feature     {name}: {} ({} scope)", feature.state(), feature.scope)?;
    }
    for (name, dependency) in &identity.dependencies {
        writeln!(out, "dependency  {name} {}", dependency.version)?;
    }
    Ok(())
}

fn identity_json() -> Result<Value> {
    let mut value = serde_json::to_value(Identity::own())?;
    value["prefix"] = Install::own()?.prefix.to_string_lossy().into();
    Ok(value)
}

fn current(name: &str) -> Option<String> {
    env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into())
}

fn write_settings(out: &mut impl Write) -> io::Result<()> {
    for setting in lockstep_settings::ALL {
        match current(setting.name) {
            Some(value) => writeln!(out, "{}={value}", setting.name)?,
            None => writeln!(out, "{}", setting.name)?,
        }
        write!(out, "    {}\n    Takes {}.", setting.help, setting.expected)?;
        if !setting.default.is_empty() {
            write!(out, " Default: {}.", setting.default)?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn settings_json() -> Value {
    let rows = lockstep_settings::ALL.iter().map(|setting| {
        json!({
            "name": setting.name,
            "value": current(setting.name),
            "default": setting.default,
            "takes": setting.expected,
            "help": setting.help,
        })
    });
    rows.collect()
}
