//! What to call a process: its systemd unit, else its pod and container, else its executable.

use std::path::Path;

use brownout_net::processes::{self, Stat};

const MAX_NAME_CHARS: usize = 200;
const INTERPRETERS: [&str; 9] =
    ["python", "perl", "ruby", "node", "java", "sh", "bash", "dash", "busybox"];

pub(super) struct Named {
    pub name: String,
    pub is_managed: bool,
    /// The process whose exit ends the program.
    pub leader: u32,
}

#[derive(Debug, PartialEq)]
enum Group {
    Unit { path: String, name: String },
    Container { path: String, id: String },
}

impl Group {
    fn of(pid: u32) -> Option<Self> {
        Self::parse(&read(pid, "cgroup"))
    }

    /// Any hierarchy will do, since a host may have both versions.
    fn parse(cgroups: &str) -> Option<Self> {
        let paths = cgroups.lines().filter_map(|line| line.splitn(3, ':').nth(2));
        let innermost = |path| Path::new(path).ancestors().find_map(Self::at);
        paths.filter_map(innermost).max_by_key(|group| matches!(group, Self::Container { .. }))
    }

    fn at(path: &Path) -> Option<Self> {
        let step = path.file_name()?.to_str()?;
        let is_id = |word: &&str| word.len() == 64 && word.bytes().all(|it| it.is_ascii_hexdigit());
        let path = path.to_str()?.into();
        match step.split(['-', '.', ':']).find(is_id) {
            Some(id) => Some(Self::Container { path, id: id.into() }),
            None => {
                // All of a user's session is below that user's manager.
                let name = step.strip_suffix(".service").filter(|it| !it.starts_with("user@"))?;
                Some(Self::Unit { path, name: name.into() })
            }
        }
    }
}

fn read(pid: u32, file: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default())
        .into()
}

pub(super) fn name(pid: u32) -> Option<Named> {
    // Whatever Brownout itself runs in, such as a CI job's container, tells no programs apart.
    let group =
        Group::of(pid).filter(|group| Group::of(std::process::id()).as_ref() != Some(group));
    let is_member = |other: &u32| Group::of(*other) == group;
    let (name, leader) = match &group {
        None => (executable(pid)?, pid),
        Some(Group::Unit { name, .. }) => {
            let parent = |child: &u32| Some(Stat::of(*child)?.parent).filter(is_member);
            (name.clone(), std::iter::successors(Some(pid), parent).last()?)
        }
        // A probe or a `kubectl exec` is no child of the container's first process.
        Some(Group::Container { id, .. }) => {
            let members = processes::all().into_iter().filter(is_member);
            let (_, oldest) = members.filter_map(|it| Some((Stat::of(it)?.started, it))).min()?;
            (in_pod(oldest).unwrap_or_else(|| format!("container {}", &id[..12])), oldest)
        }
    };
    Some(Named {
        name: name.chars().take(MAX_NAME_CHARS).collect(),
        is_managed: group.is_some(),
        leader,
    })
}

/// The kubelet mounts a file into every container, and keeps a folder of logs for every pod.
fn in_pod(pid: u32) -> Option<String> {
    let mounts = read(pid, "mountinfo");
    let (uid, container) = mounts.split("/pods/").skip(1).find_map(|rest| {
        let (uid, rest) = rest.split_once('/')?;
        Some((uid, rest.strip_prefix("containers/")?.split_once('/')?.0))
    })?;
    let runtime = Stat::of(pid)?.parent;
    let logs = std::fs::read_dir(format!("/proc/{runtime}/root/var/log/pods"));
    let pod = logs.into_iter().flatten().flatten().find_map(|folder| {
        Some(
            folder
                .file_name()
                .to_str()?
                .strip_suffix(uid)?
                .strip_suffix('_')?
                .replacen('_', "/", 1),
        )
    });
    Some(format!("{}/{container}", pod.as_deref().unwrap_or(uid)))
}

fn executable(pid: u32) -> Option<String> {
    let file = std::fs::read_link(format!("/proc/{pid}/exe")).ok()?;
    let file = file.file_name()?.to_string_lossy();
    Some(script_or(file.trim_end_matches(" (deleted)"), &read(pid, "cmdline")).into())
}

/// An interpreter is known by its script.
fn script_or<'a>(executable: &'a str, command_line: &'a str) -> &'a str {
    let family = executable.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let arguments = command_line.split('\0').skip(1).take_while(|it| !matches!(*it, "-c" | "-e"));
    let script =
        arguments.filter(|_| INTERPRETERS.contains(&family)).find(|it| !it.starts_with('-'));
    script.and_then(|it| it.rsplit('/').next()).filter(|it| !it.is_empty()).unwrap_or(executable)
}

#[test]
fn a_container_is_told_from_the_unit_of_its_runtime() {
    let id = "a1".repeat(32);
    let path = format!("/system.slice/containerd.service/kubepods-x.slice:cri-containerd:{id}");
    let container = Group::parse(&format!("1:cpu:{path}\n0::/system.slice/containerd.service"));
    assert_eq!(container, Some(Group::Container { path, id }));
    let unit = Group::Unit { path: "/system.slice/kubelet.service".into(), name: "kubelet".into() };
    assert_eq!(Group::parse("0::/system.slice/kubelet.service/child"), Some(unit));
    assert_eq!(Group::parse("0::/user.slice/user@1000.service/app.slice/shell.scope"), None);
}

#[test]
fn an_interpreter_is_known_by_its_script() {
    assert_eq!(script_or("python3.11", "python3\0-u\0/opt/agent.py\0x\0"), "agent.py");
    assert_eq!(script_or("dash", "sh\0-c\0curl /x\0"), "dash");
    assert_eq!(script_or("curl", "curl\0http://a/b\0"), "curl");
}
