//! One PMI-1.1 request or reply: `cmd=NAME key=value ...`.

use std::str::FromStr;

/// The longest line that we read. It holds the layout of an irregular job of a million ranks.
pub const MAX_LINE: usize = 16 << 20;

#[derive(Clone, Debug)]
pub struct Line(String);

impl Line {
    /// `None` unless the bytes are text that has a command.
    pub fn parse(bytes: &[u8]) -> Option<Line> {
        let line = Line(str::from_utf8(bytes).ok()?.trim_ascii().to_owned());
        line.get("cmd").is_some().then_some(line)
    }

    pub fn command(&self) -> &str {
        self.get("cmd").expect("checked when parsed")
    }

    /// A space ends a value, as it does in Slurm and Hydra. Ours are hexadecimal where they could hold one.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.split_ascii_whitespace().find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
    }

    pub fn number<T: FromStr>(&self, key: &str) -> Option<T> {
        self.get(key)?.parse().ok()
    }

    /// A hexadecimal value.
    pub fn bytes(&self, key: &str) -> Option<Vec<u8>> {
        hex::decode(self.get(key)?).ok()
    }

    /// A reply without a code is a success.
    pub fn succeeded(&self) -> bool {
        self.get("rc").is_none_or(|code| code == "0")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
