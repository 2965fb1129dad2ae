//! HTTP downloads that retry and resume.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::blocking::Client;
use reqwest::{StatusCode, header};

use super::unpack::MAX_BYTES;
use crate::progress;

const ATTEMPTS: u32 = 5;

/// Completes `path`, which may hold the start of the file already.
pub fn download(url: &str, path: &Path) -> Result<()> {
    let client = Client::builder()
        .user_agent(concat!("lockstep-xtask/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(15))
        .timeout(Duration::from_secs(60))
        .build()?;
    let mut attempt = 1;
    loop {
        match resume(&client, url, path) {
            Err(error) if attempt < ATTEMPTS && may_pass(&error) => {
                thread::sleep(Duration::from_millis(100 << attempt));
                attempt += 1;
            }
            result => return result,
        }
    }
}

/// Whether to try again. A host that cannot be reached or says no is left for the next place.
fn may_pass(error: &anyhow::Error) -> bool {
    let in_body = || error.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref();
    error.downcast_ref::<reqwest::Error>().or_else(in_body).is_some_and(|error| match error.status() {
        Some(status) => status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS,
        None => !(error.is_connect() || error.is_builder() || error.is_redirect()),
    })
}

fn resume(client: &Client, url: &str, path: &Path) -> Result<()> {
    let have = path.metadata().map_or(0, |metadata| metadata.len());
    let mut request = client.get(url);
    if have > 0 {
        request = request.header(header::RANGE, format!("bytes={have}-"));
    }
    let response = request.send().map_err(reqwest::Error::without_url)?;
    if have > 0 && response.status() == StatusCode::RANGE_NOT_SATISFIABLE {
        return Ok(());
    }
    let response = response.error_for_status().map_err(reqwest::Error::without_url)?;
    let start = if response.status() == StatusCode::PARTIAL_CONTENT { have } else { 0 };
    let mut file = (File::options().append(true).create(true).open(path))
        .with_context(|| format!("cannot write {}", path.display()))?;
    file.set_len(start)?;

    let size = start.saturating_add(response.content_length().unwrap_or(0));
    let bar = progress::download(url.rsplit('/').next().unwrap_or(url).to_owned());
    bar.set_length(size);
    bar.set_position(start);
    ensure!(
        size < MAX_BYTES && io::copy(&mut bar.wrap_read(response.take(MAX_BYTES)), &mut file)? < MAX_BYTES,
        "it is larger than the limit of {} GiB",
        MAX_BYTES >> 30
    );
    Ok(())
}
