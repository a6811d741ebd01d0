//! The container's volumes, as folders that follow their ConfigMaps and Secrets.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use brownout_host::files;
use futures_util::StreamExt;
use serde_json::Value;

use super::container::{Container, Data, Shortfall, Store};
use super::environment::expand;
use crate::Fields;
use crate::workload::ACCOUNT;

/// Where every pod finds the API server's authority.
const ROOT_AUTHORITY: &str = "kube-root-ca.crt";
const USUAL_MODE: u32 = 0o644;

/// The content and the mode of each, by its path.
type Files = BTreeMap<PathBuf, (Vec<u8>, u32)>;

/// A file or folder of this machine, and where the subject sees it.
#[derive(Clone, Debug)]
pub struct Mount {
    pub source: PathBuf,
    pub place: PathBuf,
}

pub struct Volumes {
    container: Container,
    folder: PathBuf,
    /// Brownout's, in PEM.
    authority: String,
    /// The container's, for `subPathExpr`.
    variables: BTreeMap<String, String>,
    /// A file is rewritten only when its source changes.
    written: Files,
}

impl Volumes {
    /// Fills `folder`. The service account's volume leads through Brownout, whose `authority` it trusts.
    pub async fn write(
        container: &Container,
        variables: &BTreeMap<String, String>,
        folder: &Path,
        authority: &str,
    ) -> Result<Self, Shortfall> {
        let mut volumes = Self {
            container: container.clone(),
            folder: folder.into(),
            authority: authority.into(),
            variables: variables.clone(),
            written: Files::new(),
        };
        let account = Data::from([
            ("token".into(), container.token(None).await?.into()),
            ("ca.crt".into(), authority.into()),
            ("namespace".into(), container.namespace().into()),
        ]);
        let folder = volumes.account();
        let account =
            account.into_iter().map(|(name, bytes)| (folder.join(name), (bytes, USUAL_MODE)));
        volumes.store(&folder, account.collect())?;
        volumes.refresh().await?;
        for Mount { source, .. } in volumes.mounts().iter().filter(|mount| !mount.source.exists()) {
            std::fs::create_dir_all(source)?;
        }
        Ok(volumes)
    }

    /// The folder with `token`, `ca.crt` and `namespace`.
    pub fn account(&self) -> PathBuf {
        self.folder.join("account")
    }

    fn folder_of(&self, volume: &str) -> PathBuf {
        self.folder.join("volumes").join(volume)
    }

    /// The service account's is among them even if the pod does not ask for it, since that is all that leads to Brownout.
    pub fn mounts(&self) -> Vec<Mount> {
        let mount = |given: &Value| {
            let mut source = self.folder_of(given.text("/name"));
            source.extend(inside(given.text("/subPath")));
            source.extend(inside(&expand(given.text("/subPathExpr"), &self.variables)));
            Mount { source, place: Path::new("/").join(given.text("/mountPath")) }
        };
        let given = self.container.spec().items("/volumeMounts").iter().map(mount);
        let account = Mount { source: self.account(), place: ACCOUNT.into() };
        given.filter(|mount| mount.place != Path::new(ACCOUNT)).chain([account]).collect()
    }

    /// Follows changes, for ever. An operator may write the Secret that it then waits to see mounted.
    pub async fn keep_fresh(mut self) {
        let [config_maps, secrets] = [Store::ConfigMap, Store::Secret].map(|store| {
            self.container.client.watch(&store.collection(self.container.namespace()))
        });
        let mut changes = futures_util::stream::select(config_maps, secrets).ready_chunks(1024);
        while changes.next().await.is_some() {
            // As under a kubelet, the files stay as they were if their source is gone.
            let _ = self.refresh().await;
        }
    }

    async fn refresh(&mut self) -> Result<(), Shortfall> {
        let container = self.container.clone();
        for mount in container.spec().items("/volumeMounts") {
            let volume = container.pod().named("/spec/volumes", mount.text("/name"));
            let folder = self.folder_of(mount.text("/name"));
            let sources = volume
                .get("projected")
                .map_or(std::slice::from_ref(volume), |projected| projected.items("/sources"));
            let mut settings = volume.as_object().into_iter().flatten();
            let mode = settings.find_map(|(_, it)| it["defaultMode"].as_u64());
            let mut files = Files::new();
            for source in sources {
                files.extend(self.files_of(source, &folder, mode).await?);
            }
            self.store(&folder, files)?;
        }
        Ok(())
    }

    /// Any other kind of volume starts empty.
    async fn files_of(
        &self,
        source: &Value,
        folder: &Path,
        default_mode: Option<u64>,
    ) -> Result<Files, Shortfall> {
        let mut files = Files::new();
        let path = |name: &str| folder.join(PathBuf::from_iter(inside(name)));
        let mut add = |name: &str, item: &Value, bytes: Vec<u8>| {
            let mode = item["mode"].as_u64().or(default_mode).map_or(USUAL_MODE, |it| it as u32);
            // The subject owns them here, and in a pod it would read them as group or others.
            files.insert(path(name), (bytes, mode & 0o777 | 0o400));
        };
        for item in source.items("/downwardAPI/items") {
            add(item.text("/path"), item, self.container.downward(item)?.into());
        }
        if let Some(wanted) = source.get("serviceAccountToken") {
            let token = match self.written.get(&path(wanted.text("/path"))) {
                Some((token, _)) => token.clone(),
                None => self.container.token(wanted["audience"].as_str()).await?.into(),
            };
            add(wanted.text("/path"), wanted, token);
        }
        for (key, store) in [("configMap", Store::ConfigMap), ("secret", Store::Secret)] {
            let Some(reference) = source.get(key) else { continue };
            let name = reference["secretName"].as_str().unwrap_or(reference.text("/name"));
            let all = match name {
                ROOT_AUTHORITY => Data::from([("ca.crt".into(), self.authority.clone().into())]),
                _ => self.container.read(store, name, reference).await?.unwrap_or_default(),
            };
            for item in reference.items("/items") {
                match all.get(item.text("/key")) {
                    Some(bytes) => add(item.text("/path"), item, bytes.clone()),
                    None if reference["optional"] == true => {}
                    None => return Err(store.missing_key(name, item.text("/key"))),
                }
            }
            if reference.items("/items").is_empty() {
                all.into_iter().for_each(|(key, bytes)| add(&key, &Value::Null, bytes));
            }
        }
        Ok(files)
    }

    /// What was written to `folder` before, and is not among `wanted`, is removed.
    fn store(&mut self, folder: &Path, wanted: Files) -> std::io::Result<()> {
        let is_gone = |path: &PathBuf| path.starts_with(folder) && !wanted.contains_key(path);
        for (path, _) in self.written.extract_if(.., |path, _| is_gone(path)) {
            // The subject may have removed it already.
            let _ = std::fs::remove_file(path);
        }
        for (path, file) in wanted {
            if self.written.get(&path) != Some(&file) {
                std::fs::create_dir_all(files::folder_of(&path))?;
                files::write_whole(&path, &file.0, false)?;
                std::fs::set_permissions(&path, PermissionsExt::from_mode(file.1))?;
                self.written.insert(path, file);
            }
        }
        Ok(())
    }
}

/// The steps of a path, less any that could leave its folder.
fn inside(path: &str) -> impl Iterator<Item = Component<'_>> {
    Path::new(path).components().filter(|step| matches!(step, Component::Normal(_)))
}
