//! The container's volumes, as folders that follow their ConfigMaps and Secrets.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use brownout_host::files;
use futures_util::StreamExt;
use serde_json::Value;

use super::container::{Container, Data, Shortfall, Store};
use crate::Fields;
use crate::workload::ACCOUNT;

/// Where every pod finds the API server's authority.
const ROOT_AUTHORITY: &str = "kube-root-ca.crt";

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
    /// A file is rewritten only when its source changes.
    written: BTreeMap<PathBuf, Vec<u8>>,
}

impl Volumes {
    /// Fills `folder`. The service account's volume leads through Brownout, whose `authority` it trusts.
    pub async fn write(
        container: &Container,
        folder: &Path,
        authority: &str,
    ) -> Result<Self, Shortfall> {
        let mut volumes = Self {
            container: container.clone(),
            folder: folder.into(),
            authority: authority.into(),
            written: BTreeMap::new(),
        };
        let account = Data::from([
            ("token".into(), container.token(None).await?.into()),
            ("ca.crt".into(), authority.into()),
            ("namespace".into(), container.namespace().into()),
        ]);
        volumes.store(&volumes.account(), account)?;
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
            for source in sources {
                let data = self.data_of(source, &folder).await?;
                self.store(&folder, data)?;
            }
        }
        Ok(())
    }

    /// Any other kind of volume starts empty.
    async fn data_of(&self, source: &Value, folder: &Path) -> Result<Data, Shortfall> {
        let mut data = Data::new();
        for item in source.items("/downwardAPI/items") {
            data.insert(item.text("/path").into(), self.container.downward(item)?.into());
        }
        if let Some(wanted) = source
            .get("serviceAccountToken")
            .filter(|wanted| !folder.join(wanted.text("/path")).exists())
        {
            data.insert(
                wanted.text("/path").into(),
                self.container.token(wanted["audience"].as_str()).await?.into(),
            );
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
                    Some(bytes) => _ = data.insert(item.text("/path").into(), bytes.clone()),
                    None if reference["optional"] == true => {}
                    None => return Err(store.missing_key(name, item.text("/key"))),
                }
            }
            if reference.items("/items").is_empty() {
                data.extend(all);
            }
        }
        Ok(data)
    }

    fn store(&mut self, folder: &Path, data: Data) -> std::io::Result<()> {
        for (name, bytes) in data {
            let path = folder.join(PathBuf::from_iter(inside(&name)));
            if self.written.get(&path) != Some(&bytes) {
                std::fs::create_dir_all(files::folder_of(&path))?;
                files::write_whole(&path, &bytes, true)?;
                self.written.insert(path, bytes);
            }
        }
        Ok(())
    }
}

/// The steps of a path, less any that could leave its folder.
fn inside(path: &str) -> impl Iterator<Item = Component<'_>> {
    Path::new(path).components().filter(|step| matches!(step, Component::Normal(_)))
}
