//! The folder of `--out`: a profile for each finding, and beneath them what is needed to resume.

use std::path::{Path, PathBuf};

use brownout_base::{Error, printable, shell_words};
use brownout_host::files;
use brownout_profiles::document::to_yaml;
use brownout_spec::RunSpec;

use crate::judge::Outcome;
use crate::merge::{Entry, Exploration, version1};

/// A folder of its own, so that `--out` holds nothing but profiles.
const INNER: &str = "exploration";
const RECORD: &str = "exploration.json";
const RECORD_OF_VERSION_1: &str = "cases.json";
const WHAT: &str = "an exploration";

pub(super) struct Folder<'a>(pub &'a Path);

impl Folder<'_> {
    fn file(&self, name: &str) -> PathBuf {
        self.0.join(INNER).join(name)
    }

    pub fn end_states(&self) -> PathBuf {
        self.file("end-states.json")
    }

    pub fn create(&self) -> Result<(), Error> {
        std::fs::create_dir_all(self.0.join(INNER)).map_err(|error| {
            Error::invalid(
                format!("--out {}: {error}", self.0.display()),
                "name a folder that you can write to",
            )
        })?;
        files::check_writable("--out", &self.file(RECORD))
    }

    /// One that could be resumed, as far as its format goes.
    pub fn earlier(&self) -> Result<Option<Exploration>, Error> {
        let path = self.file(RECORD);
        path.exists().then(|| files::read_stored(&path, WHAT)).transpose()
    }

    pub fn load(&self) -> Result<Exploration, Error> {
        let old = self.file(RECORD_OF_VERSION_1);
        if old.exists() && !self.file(RECORD).exists() {
            return files::read_stored::<version1::Stored>(&old, WHAT).map(Into::into);
        }
        files::read_stored(&self.file(RECORD), WHAT)
    }

    /// Replaces what the folder holds, and so waits for a first result if that would cost an earlier one.
    pub fn save(&self, exploration: &Exploration, end_states: &Path) -> Result<(), Error> {
        let is_decided =
            |entry: &Entry| !matches!(entry.outcome, Outcome::Untried | Outcome::OtherShard);
        let has_results = exploration.is_finished() || exploration.entries.iter().any(is_decided);
        if !has_results && !exploration.earlier_findings.is_empty() {
            return Ok(());
        }
        let kept = self.end_states();
        let copied =
            std::fs::read(end_states).and_then(|states| files::write_whole(&kept, states, true));
        copied.map_err(|error| files::unwritten(&kept, error))?;
        files::write_stored(&self.file(RECORD), exploration)
    }

    fn profile_of(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.yaml"))
    }

    /// Leaves the profile of the case that stands for each finding, and no other. `run` prints their commands.
    pub fn write_findings(
        &self,
        exploration: &mut Exploration,
        end_states: &Path,
        run: &RunSpec,
    ) -> Result<(), Error> {
        let leaders: Vec<_> = exploration.groups().iter().map(|group| group.cases[0]).collect();
        if exploration.is_finished() {
            for case in std::mem::take(&mut exploration.earlier_findings) {
                let _ = std::fs::remove_file(self.profile_of(&case.name()));
            }
        }
        for (index, entry) in exploration.entries.iter_mut().enumerate() {
            let path = self.profile_of(&entry.case.name());
            if let Outcome::Found(failure) = &mut entry.outcome {
                self.point_at_end_states(&mut failure.profile);
            }
            match &mut entry.outcome {
                Outcome::Found(failure) if leaders.contains(&index) => {
                    let command =
                        shell_words(&run.command_line(&path.to_string_lossy(), &run.params));
                    let comments = format!(
                        "# {}\n# {}\n",
                        printable(&failure.report.summary),
                        printable(&command)
                    );
                    files::write_whole(&path, comments + &to_yaml(&failure.profile), true)
                        .map_err(|error| files::unwritten(&path, error))?;
                    failure.report.command = Some(command);
                    failure.file = Some(path.display().to_string());
                }
                Outcome::Found(failure) => {
                    failure.file = None;
                    let _ = std::fs::remove_file(path);
                }
                Outcome::Untried | Outcome::OtherShard => {}
                _ => _ = std::fs::remove_file(path),
            }
        }
        self.save(exploration, end_states)
    }

    /// Cases run on a copy of the end states, and a finding's profile must outlast that.
    fn point_at_end_states(&self, profile: &mut serde_json::Value) {
        let expectations = profile.get_mut("expect").and_then(|list| list.as_array_mut());
        for expectation in expectations.into_iter().flatten() {
            if let Some(file) = expectation.pointer_mut("/endState/file") {
                *file = self.end_states().to_string_lossy().into();
            }
        }
    }
}
