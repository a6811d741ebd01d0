//! etcd from its Go module, where its release cannot be had. Go checks the sums.

use std::path::Path;
use std::process::{Command, Stdio};

use brownout_base::Error;
use brownout_host::files::unwritten;
use brownout_host::process::find_program;

use super::{ETCD_VERSION, conda};

const MODULE: &str = "go.etcd.io/etcd/server/v3";

/// `workshop` is a folder for what is needed only meanwhile.
pub(super) fn build_etcd(program: &Path, workshop: &Path) -> Result<(), Error> {
    let go = match find_program("go") {
        Some(go) => go,
        None => {
            conda::install(&["go-nocgo".into()], &workshop.join("go"))?;
            workshop.join("go/bin/go")
        }
    };
    // `go install` refuses a module that has `replace` lines, so another must require it.
    let source = workshop.join("etcd");
    std::fs::create_dir(&source)
        .and_then(|()| std::fs::write(source.join("go.mod"), "module etcd\n"))
        .map_err(|error| unwritten(&source, error))?;
    let succeeds = |command: &mut Command| {
        command.envs([("CGO_ENABLED", "0"), ("GOWORK", "off"), ("GOFLAGS", "-buildvcs=false")]);
        command.env_remove("GOOS").env_remove("GOARCH").current_dir(&source);
        command.stdin(Stdio::null()).stdout(std::io::stderr()).status().is_ok_and(|it| it.success())
    };
    if succeeds(Command::new(&go).args(["get", &format!("{MODULE}@{ETCD_VERSION}")]))
        && succeeds(Command::new(&go).args(["build", "-o"]).arg(program).arg(MODULE))
    {
        return Ok(());
    }
    Err(Error::environment(
        format!("{} could not build etcd {ETCD_VERSION}", go.display()),
        "update Go and check GOPROXY, or name a mirror of etcd's releases in BROWNOUT_ETCD_MIRROR",
    ))
}
