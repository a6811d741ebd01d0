//! Without a private network nothing can be mounted, so the subject is led to where its volumes really are.

use std::path::Path;

use brownout_cluster::stand_in::Mount;

use super::Pod;

impl Pod {
    /// `folder` is for a TMPDIR, in which controller-runtime looks for its webhooks' certificate.
    pub fn do_without_mounts(&mut self, folder: &Path) -> std::io::Result<()> {
        // With these, a client would look for the in-cluster files.
        let leads_in_cluster = |name: &str| name.starts_with("KUBERNETES_SERVICE_");
        self.environment.retain(|(name, _)| !leads_in_cluster(name));
        self.mounts.sort_by(|one, other| one.place.cmp(&other.place));
        for word in &mut self.arguments {
            *word = relocated(word, &self.mounts);
        }
        for (_, value) in &mut self.environment {
            *value = relocated(&value.to_string_lossy(), &self.mounts).into();
        }
        let temporary = folder.join("tmp");
        for Mount { source, place } in &self.mounts {
            let Ok(below) = place.strip_prefix("/tmp") else { continue };
            let link = std::path::PathBuf::from_iter(temporary.iter().chain(below));
            std::fs::create_dir_all(link.parent().unwrap_or(folder))?;
            std::os::unix::fs::symlink(source, link)?;
        }
        if temporary.exists() {
            self.environment.insert(0, ("TMPDIR".into(), temporary.into()));
        }
        Ok(())
    }
}

/// For a path, or a flag with one after `=`. Of `mounts`, the last that holds the path counts.
fn relocated(word: &str, mounts: &[Mount]) -> String {
    let start = word.find('=').filter(|_| word.starts_with('-')).map_or(0, |at| at + 1);
    let (flag, path) = word.split_at(start);
    let moved = mounts.iter().rev().find_map(|Mount { source, place }| {
        let below = Path::new(path).strip_prefix(place).ok()?;
        Some(std::path::PathBuf::from_iter(source.iter().chain(below)))
    });
    moved.map_or_else(|| word.into(), |path| format!("{flag}{}", path.display()))
}

#[test]
fn only_whole_steps_of_a_path_are_moved() {
    let mounts = [("/v/a", "/etc/app"), ("/v/b", "/etc/app/tls")]
        .map(|(source, place)| Mount { source: source.into(), place: place.into() });
    let words = ["--dir=/etc/app/tls", "/etc/app/x.yaml", "/etc/apple", "a=/etc/app"];
    assert_eq!(
        words.map(|it| relocated(it, &mounts)),
        ["--dir=/v/b", "/v/a/x.yaml", "/etc/apple", "a=/etc/app"]
    );
}
