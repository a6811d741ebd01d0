//! A setting from the project file, and what makes any setting whole.

use std::path::{Path, PathBuf};

use brownout_base::Error;
use brownout_cluster::{Packaging, Rendering};
use brownout_host::process::Environment;
use brownout_profiles::MAX_REPLICAS;
use brownout_project::services::Backend;
use brownout_project::targets::Targets;
use brownout_project::{Project, command_words};

use crate::{Isolate, Setting, crds};

impl Setting {
    pub fn from_project(path: &Path) -> Result<Self, Error> {
        let project = Project::read(path)?;
        let command = command_words(project.command.as_deref().unwrap_or_default())
            .map_err(|mistake| project.mistake("command", &mistake))?;
        let stand_in = project.stand_in.as_deref().map(str::parse).transpose();
        let publish =
            project.publish.iter().flat_map(|ports| ports.iter()).map(|port| port.parse());
        let allow = project.allow.iter().flat_map(|hosts| hosts.iter()).map(|host| {
            host.parse()
                .map_err(|hint| project.error("allow", &format!("`{host}` is no host"), hint))
        });
        let setting = Self {
            allow: allow.collect::<Result<_, _>>()?,
            env: project.env.clone(),
            cleanup_timeout: project.cleanup_timeout.map(|timeout| timeout.0),
            command: command.into_iter().map(Into::into).collect(),
            folder: project.folder().into(),
            build: project.build.clone(),
            targets: Targets {
                cluster: project.cluster(),
                endpoints: Vec::new(),
                config: Some(path.into()),
            },
            services: project.services()?,
            local_cluster: project.local_cluster,
            controllers: project.controllers,
            apply: project.paths(&project.apply),
            crds: project.crds.iter().flatten().cloned().collect(),
            work: project.paths(&project.work),
            rendering: Rendering {
                values: project.paths(&project.values),
                namespace: project.namespace.clone(),
                stdin: None,
            },
            stand_in: stand_in.map_err(|cause: String| {
                project.error("as", &cause, "name a workload of `apply`")
            })?,
            job: project.job,
            start_when: project.start_when.clone(),
            clock: project.clock,
            replicas: project.replicas,
            isolate: project.isolate.unwrap_or_default(),
            publish: publish
                .collect::<Result<_, _>>()
                .map_err(|hint| project.error("publish", "this is no port", hint))?,
            of_project: None,
        };
        if setting.replicas.is_some_and(|count| !(1..=MAX_REPLICAS).contains(&count)) {
            return Err(project.error(
                "replicas",
                "there cannot be so many replicas",
                &format!("give 1 to {MAX_REPLICAS}"),
            ));
        }
        if setting.local_cluster && setting.targets.cluster.is_named() {
            return Err(project.error(
                "local-cluster",
                "the file names another cluster too",
                "remove `kubeconfig` and `context`, or `local-cluster`",
            ));
        }
        Ok(Self { of_project: Some(Box::new(setting.clone())), ..setting })
    }

    /// Finds the options that make no sense together.
    pub fn check(&self) -> Result<(), Error> {
        if self.command.is_empty() {
            return Err(Error::invalid(
                "there is no subject to run",
                "end the command line with `-- CMD`, or give `command` in brownout.yaml, which `brownout init` writes",
            ));
        }
        let local_only = [
            ("--apply", !self.apply.is_empty()),
            ("--crds", !self.crds.is_empty()),
            ("--as", self.stand_in.is_some()),
            ("--controllers", self.controllers),
            ("--allow", !self.allow.is_empty()),
        ];
        if let Some((flag, _)) =
            local_only.iter().find(|(_, is_given)| *is_given && !self.local_cluster)
        {
            return Err(Error::invalid(
                format!("{flag} needs --local-cluster"),
                "add it, or `local-cluster: true` to the project file",
            ));
        }
        if self.job && self.replicas > Some(1) {
            return Err(Error::invalid("a --job has no replicas", "leave one of them out"));
        }
        self.variables()?;
        self.check_services()?;
        let is_chart = |path: &PathBuf| matches!(Packaging::of(path), Packaging::Chart(_));
        let mut paths = self.apply.iter().chain(&self.work);
        // A path that is missing has a better message of its own.
        if !self.rendering.values.is_empty()
            && !paths.any(|path| is_chart(path) || !(path.exists() || path == Path::new("-")))
        {
            return Err(Error::invalid(
                "--values is given, but no Helm chart",
                "--apply a folder with a Chart.yaml, or a chart's archive",
            ));
        }
        Ok(())
    }

    fn check_services(&self) -> Result<(), Error> {
        for service in &self.services {
            let (lack, hint) = match service.is_transparent() {
                _ if service.pods.is_some() && !self.controllers => (
                    "simulated pods for its `pods`",
                    "add `local-cluster: true` and `controllers: true` to the project file",
                ),
                true if self.isolate == Isolate::Never => (
                    "a private network, or the subject would dial the real one",
                    "leave out --isolate never",
                ),
                _ => continue,
            };
            return Err(Error::invalid(
                format!("the service `{}` needs {lack}", service.name),
                hint,
            ));
        }
        Ok(())
    }

    /// What a local cluster starts with.
    pub fn to_apply(&self) -> Result<Vec<PathBuf>, Error> {
        Ok([crds::paths(&self.folder, &self.crds)?, self.apply.clone()].concat())
    }

    /// Those of `--env`, with their values.
    pub fn variables(&self) -> Result<Environment, Error> {
        let variable = |(name, value): (&String, &Option<String>)| {
            if name.is_empty() || name.contains(['=', '\0']) {
                return Err(Error::invalid(
                    format!("`{name}` cannot name a variable"),
                    "write NAME=VALUE",
                ));
            }
            let value = value.clone().map(Into::into).or_else(|| std::env::var_os(name));
            let unset = || {
                Error::invalid(
                    format!("the subject is to get the variable {name}, which is not set"),
                    format!("export it, or give its value as in --env {name}=VALUE"),
                )
            };
            Ok((name.clone(), value.ok_or_else(unset)?))
        };
        self.env.iter().map(variable).collect()
    }

    /// The files and folders that a run reads.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let named =
            [&self.apply, &self.work, &self.rendering.values].into_iter().flatten().cloned();
        // The program, and a script that it may run.
        let of_command = self
            .command
            .iter()
            .take(2)
            .map(|word| self.folder.join(word))
            .filter(|path| path.is_file());
        let replies = self.services.iter().filter_map(|service| match &service.backend {
            Backend::Replies(file) => Some(file.clone()),
            _ => None,
        });
        named.chain(of_command).chain(replies).chain(self.targets.files()).collect()
    }
}
