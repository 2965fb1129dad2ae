//! What the user sees meanwhile, on standard error: bars on a terminal, and plain lines everywhere.

use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub fn say(line: impl AsRef<str>) {
    BARS.suspend(|| eprintln!("{}", line.as_ref()));
}

/// Shown until it is dropped.
pub fn spinner(message: String) -> ProgressBar {
    show(message, "{spinner} {msg} {elapsed:.dim}")
}

pub fn download(message: String) -> ProgressBar {
    show(message, "{spinner} {msg:32} [{bar:24}] {bytes}/{total_bytes} {bytes_per_sec:.dim}")
}

fn show(message: String, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> ");
    let bar = ProgressBar::no_length().with_style(style).with_message(message);
    let bar = BARS.add(bar.with_finish(ProgressFinish::AndClear));
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}
