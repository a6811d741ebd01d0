//! The journal on disk: JSON Lines, after a header that gives the version.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use brownout_base::Error;
use serde::{Deserialize, Serialize};

use crate::{Event, Record};

const FORMAT: &str = "brownout";
const VERSION: u32 = 1;
/// The longest record holds a profile, with its params filled in.
const MAX_LINE_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
struct Header {
    journal: String,
    version: u32,
    began: String,
}

pub struct JournalFile {
    path: PathBuf,
    writer: BufWriter<File>,
}

impl JournalFile {
    pub fn create(path: &Path, began: SystemTime) -> Result<Self, Error> {
        let header = Header {
            journal: FORMAT.into(),
            version: VERSION,
            began: humantime::format_rfc3339_micros(began).to_string(),
        };
        let created = File::create(path).map_err(|error| {
            Error::invalid(failure(path, &error), "name a file in a folder that you can write to")
        })?;
        let mut file =
            Self { path: path.to_owned(), writer: BufWriter::with_capacity(1 << 16, created) };
        file.append(&[header])
            .map_err(|failure| Error::environment(failure, "make room on the disk"))?;
        Ok(file)
    }

    pub fn append(&mut self, lines: &[impl Serialize]) -> Result<(), String> {
        let write = |line| {
            serde_json::to_writer(&mut self.writer, line)
                .map_err(io::Error::from)
                .and_then(|()| self.writer.write_all(b"\n"))
        };
        lines
            .iter()
            .try_for_each(write)
            .and_then(|()| self.writer.flush())
            .map_err(|error| failure(&self.path, &error))
    }
}

fn failure(path: &Path, error: &io::Error) -> String {
    format!("cannot write the journal {}: {error}", path.display())
}

/// Hands over a journal file's records, in order.
pub fn read_journal(path: &Path, mut take: impl FnMut(Record)) -> Result<(), Error> {
    let name = path.display();
    let unreadable = |error| {
        Error::invalid(
            format!("{name}: cannot read it: {error}"),
            "check the path and its permissions",
        )
    };
    let mut reader = BufReader::new(File::open(path).map_err(unreadable)?);
    let mut line = Vec::new();
    let mut has_header = false;
    let mut last_seq = 0;
    for number in 1.. {
        line.clear();
        if reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).map_err(unreadable)?
            == 0
        {
            break;
        }
        let text = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line).trim_ascii();
        let wrong = |cause: String| {
            Error::invalid(
                format!("{name}:{number}: {cause}"),
                "give a file as --journal wrote it: UTF-8, whole and in order",
            )
        };
        if text.is_empty() {
            continue;
        }
        if !std::mem::replace(&mut has_header, true) {
            match serde_json::from_slice::<Header>(text)
                .ok()
                .filter(|header| header.journal == FORMAT)
            {
                Some(Header { version: VERSION, .. }) => continue,
                Some(Header { version, .. }) => {
                    return Err(Error::invalid(
                        format!("{name}: the journal has version {version}"),
                        "upgrade Brownout",
                    ));
                }
                None => return Err(wrong("this is not a Brownout journal".into())),
            }
        }
        match serde_json::from_slice::<Record>(text) {
            Ok(record) if record.seq == last_seq + 1 => {
                last_seq = record.seq;
                take(upgraded(record));
            }
            Ok(record) => {
                return Err(wrong(format!("record {} follows record {last_seq}", record.seq)));
            }
            // A crash cuts the last line short.
            Err(error) if error.is_eof() && reader.fill_buf().map_err(unreadable)?.is_empty() => {
                break;
            }
            Err(error) => return Err(wrong(format!("not a journal record: {error}"))),
        }
    }
    if !has_header {
        return Err(Error::invalid(
            format!("{name}: the file is empty"),
            "give a file that --journal wrote",
        ));
    }
    Ok(())
}

/// Early releases had no `byClient`, and told that a client gave up only by these fixed words.
fn upgraded(mut record: Record) -> Record {
    if let Event::Response { reply, .. } = &mut record.event {
        reply.by_client |= reply.detail.as_deref() == Some("the client gave up");
    }
    record
}

#[test]
fn an_early_journal_still_tells_that_a_client_gave_up() {
    let line = r#"{"seq":1,"micros":0,"event":"response","id":1,"outcome":"failed","detail":"the client gave up"}"#;
    let record = upgraded(serde_json::from_str(line).expect("a record"));
    assert_eq!(record.event.reply().map(crate::Reply::class), Some(crate::ReplyClass::GivenUp));
}
