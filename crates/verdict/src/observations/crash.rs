//! Finds Go, Rust, Python and Java crashes in a subject's output.

use std::sync::LazyLock;

use brownout_journal::{Event, ReplicaChange, Tolerances};
use regex::{Regex, RegexSet};

use super::crash_site::{Site, SiteFinder};
use super::output::shortened;

const TRACEBACK: &str = "Traceback (most recent call last):";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CrashKind {
    GoPanic,
    RecoveredGoPanic,
    GoCrash,
    RustPanic,
    RustAbort,
    JavaException,
    JavaCrash,
    PythonException,
    PythonCrash,
}

/// Lines that mean a crash by themselves.
const SIGNATURES: [(CrashKind, &str); 9] = [
    (CrashKind::GoPanic, r"^panic: "),
    (
        CrashKind::RecoveredGoPanic,
        r"Observed a panic|http2?: panic serving|panic: .* \[recovered|runtime error: (invalid memory|index out of|slice bounds)",
    ),
    (CrashKind::GoCrash, r"^SIG(SEGV|ABRT|BUS|ILL): "),
    (CrashKind::RustPanic, r"thread '.*' (\(\d+\) )?(panicked at|has overflowed its stack)"),
    (CrashKind::RustAbort, r"^memory allocation of \d+ bytes failed"),
    (CrashKind::JavaException, r#"^Exception in thread ".*" \S"#),
    (CrashKind::JavaCrash, r"^# A fatal error has been detected by the Java Runtime"),
    (CrashKind::PythonException, r"^Exception in thread .*:$|Task exception was never retrieved"),
    (CrashKind::PythonCrash, r"^Fatal Python error: "),
];

#[expect(clippy::unwrap_used, reason = "the patterns are constants, and tests run them")]
static PATTERNS: LazyLock<(RegexSet, Regex, Regex)> = LazyLock::new(|| {
    let outermost_frame = Regex::new(r"in (<module>|_run_module_as_main)$").unwrap();
    let logged_error = Regex::new(r"^(ERROR|CRITICAL):").unwrap();
    (RegexSet::new(SIGNATURES.map(|(_, pattern)| pattern)).unwrap(), outermost_frame, logged_error)
});

pub struct Crash {
    pub kind: CrashKind,
    pub line: String,
    /// Rust prints the place first, and the message on the next line.
    awaits_message: bool,
    finder: SiteFinder,
    /// Python prints it before the message.
    known_site: Option<Site>,
}

impl Crash {
    fn new(kind: CrashKind, line: &str) -> Self {
        let mut finder = SiteFinder::default();
        finder.read(line);
        let awaits_message = kind == CrashKind::RustPanic && line.ends_with(':');
        Self { kind, line: shortened(line), awaits_message, finder, known_site: None }
    }

    fn read_on(&mut self, line: &str) {
        if std::mem::take(&mut self.awaits_message) {
            self.line = shortened(&format!("{} {line}", self.line));
        }
        self.finder.read(line);
    }

    /// As opposed to a panic or an exception with the error itself.
    pub fn uses_missing_value(&self) -> bool {
        let signs =
            ["nil pointer", "nil map", "index out of", "NoneType", "NullPointer", "`None` value"];
        signs.iter().any(|sign| self.line.contains(sign))
    }

    /// The first frame in the subject's own code.
    pub fn frame(&self) -> Option<&str> {
        self.site().map(|site| &*site.frame)
    }

    /// Rust names a place instead.
    pub fn function(&self) -> Option<&str> {
        let place = || self.line.split_once("panicked at ")?.1.split(' ').next();
        self.site()
            .map(|site| &*site.function)
            .or_else(place)
            .map(|name| name.trim_end_matches(':'))
    }

    fn site(&self) -> Option<&Site> {
        self.known_site.as_ref().or(self.finder.site())
    }
}

#[derive(Default)]
pub struct Crashes {
    found: Option<Crash>,
    /// The first one of an earlier life.
    earlier: Option<Crash>,
    /// Go's `fatal error:`, which counts once a goroutine dump follows: programs print these words too.
    fatal_error: Option<String>,
    traceback: Option<Traceback>,
    last_line_logged_an_error: bool,
}

/// Python prints the same text for a logged exception and a fatal one. A fatal one starts at the
/// outermost frame and is the last thing that the process says.
#[derive(Default)]
struct Traceback {
    /// `logging.exception` at the top of a script looks fatal, but for the line in logging's default format before it.
    follows_log_line: bool,
    frames: usize,
    from_outermost_frame: bool,
    /// The innermost frame outside the installed packages.
    own_frame: Option<Site>,
    exception: Option<String>,
    lines_after: usize,
}

fn is_own_python_frame(frame: &str) -> bool {
    // pip writes one for each command, and every trace starts there.
    let is_launcher = frame.contains("/bin/") && frame.ends_with("in <module>");
    !is_launcher && !["-packages/", "/lib/python", "<frozen "].iter().any(|it| frame.contains(it))
}

impl Crashes {
    /// The first of the subject's present life.
    pub fn of_this_life(&self) -> Option<&Crash> {
        self.found.as_ref()
    }

    /// The first of the run, with as much of its stack trace as has come.
    pub fn first(&self) -> Option<&Crash> {
        self.earlier.as_ref().or(self.found.as_ref())
    }

    pub(crate) fn observe(&mut self, event: &Event, stopping: bool, tolerances: &Tolerances) {
        match event {
            Event::SubjectStarted { .. } => {
                let earlier = self.earlier.take().or(self.found.take());
                *self = Self { earlier, ..Self::default() };
            }
            Event::SubjectOutput { line, .. } if self.found.is_some() => {
                self.found.iter_mut().for_each(|crash| crash.read_on(line));
            }
            _ if self.found.is_some() || stopping => {}
            Event::SubjectOutput { line, .. } => self.found = self.scan(line.trim_end()),
            Event::SubjectExited { exit, .. }
            | Event::Replica { change: ReplicaChange::Exited { exit }, .. }
                if !exit.is_success() =>
            {
                self.found = self.traceback.take().filter(|it| it.is_fatal(tolerances)).and_then(
                    |traceback| {
                        let crash = Crash::new(CrashKind::PythonException, &traceback.exception?);
                        Some(Crash { known_site: traceback.own_frame, ..crash })
                    },
                );
            }
            _ => {}
        }
    }

    fn scan(&mut self, line: &str) -> Option<Crash> {
        let (signatures, outermost_frame, logged_error) = &*PATTERNS;
        if let Some(index) = signatures.matches(line).iter().next() {
            return Some(Crash::new(SIGNATURES[index].0, line));
        }
        if line.starts_with("fatal error: ") {
            self.fatal_error = Some(line.to_owned());
        } else if line.starts_with("goroutine ") && self.fatal_error.is_some() {
            return self.fatal_error.as_ref().map(|line| Crash::new(CrashKind::GoCrash, line));
        }
        let after_log_line =
            std::mem::replace(&mut self.last_line_logged_an_error, logged_error.is_match(line));
        // An exception group draws its traceback inside a box.
        let text = line.trim_start_matches(['+', '|', ' ']);
        match &mut self.traceback {
            _ if text.ends_with(TRACEBACK) && (line == TRACEBACK || line.starts_with("  + ")) => {
                self.traceback =
                    Some(Traceback { follows_log_line: after_log_line, ..Traceback::default() });
            }
            Some(traceback) if traceback.exception.is_some() => {
                traceback.lines_after += usize::from(!line.starts_with(' '))
            }
            Some(traceback) if text.starts_with("File \"") => {
                traceback.from_outermost_frame |=
                    traceback.frames == 0 && outermost_frame.is_match(text);
                traceback.frames += 1;
                if is_own_python_frame(text) {
                    let function = text.rsplit(' ').next().unwrap_or_default();
                    traceback.own_frame =
                        Some(Site::new(function, text.trim_start_matches("File ")));
                }
            }
            Some(traceback) if !line.strip_prefix("  | ").unwrap_or(line).starts_with(' ') => {
                traceback.exception = Some(text.to_owned())
            }
            _ => {}
        }
        None
    }
}

impl Traceback {
    fn is_fatal(&self, tolerances: &Tolerances) -> bool {
        self.from_outermost_frame
            && !self.follows_log_line
            && self.lines_after <= tolerances.lines_after_traceback
    }
}
