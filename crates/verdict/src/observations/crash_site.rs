//! Finds where a crash happened: the first frame of its stack trace that is the subject's own code.

use std::sync::LazyLock;

use regex::Regex;

use super::output::shortened;

/// A stack trace follows its message closely.
const LINES_READ: usize = 200;

struct Patterns {
    go_file: Regex,
    go_library: Regex,
    java_frame: Regex,
    java_library: Regex,
}

#[expect(clippy::unwrap_used, reason = "the patterns are constants, and tests run them")]
static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    Patterns {
    go_file: Regex::new(r"^\S+\.go:\d+").unwrap(),
    go_library: Regex::new(
        r"^(panic$|(runtime|internal|sync|reflect|net|os|io|time|context|log|fmt|sort|slices|maps|strings|bytes|bufio|regexp|encoding|text|testing)[./]|((sigs\.)?k8s\.io/(apimachinery|client-go|controller-runtime|klog)|go\.uber\.org|golang\.org)[./])",
    )
    .unwrap(),
    java_frame: Regex::new(r"^at (\S+)\((\w+\.\w+:\d+)\)").unwrap(),
    java_library: Regex::new(r"^(java|javax|jdk|sun|kotlin|io\.(fabric8|kubernetes|javaoperatorsdk|vertx|netty))\.").unwrap(),
}
});

pub(crate) struct Site {
    /// It stays the same when lines move.
    pub function: String,
    /// With its file and line.
    pub frame: String,
}

impl Site {
    pub fn new(function: &str, frame: &str) -> Self {
        Self { function: shortened(function), frame: shortened(frame) }
    }
}

#[derive(Default)]
pub(crate) struct SiteFinder {
    lines_read: usize,
    previous: String,
    own: Option<Site>,
    /// The first frame in a module that is no known library. `go install` builds a program as one.
    likely: Option<Site>,
}

impl SiteFinder {
    /// Takes the crash's own line, and each that follows.
    pub fn read(&mut self, line: &str) {
        // A JSON log has the whole trace in one line.
        for piece in line.split(r"\n") {
            if self.own.is_some() || self.lines_read == LINES_READ {
                return;
            }
            self.lines_read += 1;
            let piece = piece.trim().trim_start_matches(r"\t");
            self.read_frame(piece);
            self.previous = shortened(piece);
        }
    }

    fn read_frame(&mut self, line: &str) {
        if let Some(file) = PATTERNS.go_file.find(line).map(|file| file.as_str()) {
            let function = self.previous.rsplit_once('(').map_or("", |(function, _)| function);
            if function.is_empty() || PATTERNS.go_library.is_match(function) {
                return;
            }
            let is_dependency = file.contains("@v") || file.contains("/vendor/");
            let site = if is_dependency { &mut self.likely } else { &mut self.own };
            site.get_or_insert_with(|| Site::new(function, &format!("{function} ({file})")));
        } else if let Some((_, [method, file])) =
            PATTERNS.java_frame.captures(line).map(|frame| frame.extract())
            && !PATTERNS.java_library.is_match(method)
        {
            self.own = Some(Site::new(method, &format!("{method} ({file})")));
        }
    }

    pub fn site(&self) -> Option<&Site> {
        self.own.as_ref().or(self.likely.as_ref())
    }
}
