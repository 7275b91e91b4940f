//! Printing results as text or JSON.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::{Context, Result};
use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

/// `text` with backslashes, control characters and invisible characters as escapes, so that a name
/// can neither steer a terminal nor pass for another line.
pub fn escaped(text: &str) -> String {
    text.escape_debug().to_string().replace("\\'", "'").replace("\\\"", "\"")
}

/// Prints an error or a note.
pub fn tell(message: &str) {
    let _ = writeln!(io::stderr(), "samebits: {}", escaped(message));
}

/// What comes before the description of the tensor `name`.
pub fn heading(name: &str) -> String {
    if name.is_empty() { String::new() } else { format!("{}: ", escaped(name)) }
}

/// `count` with its noun.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Serializes items as they are made, so that no JSON for all of them is ever in memory.
pub struct Streamed<I>(pub I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// JSON in ASCII. The default leaves some control characters, and all invisible ones, as they are.
struct Ascii;

impl Formatter for Ascii {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        text.encode_utf16().try_for_each(|unit| match unit {
            ..0x7F => out.write_all(&[unit as u8]),
            _ => write!(out, "\\u{unit:04x}"),
        })
    }
}

pub fn print(result: &(impl Display + Serialize), json: bool) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let written = match json {
        true => result
            .serialize(&mut serde_json::Serializer::with_formatter(&mut out, Ascii))
            .map_err(io::Error::from),
        false => write!(out, "{result}"),
    };
    match written.and_then(|()| writeln!(out)).and_then(|()| out.flush()) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write the output"),
    }
}
