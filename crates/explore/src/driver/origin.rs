//! What an exploration is made of, so that only the same is resumed or merged.

use std::io::Read;
use std::path::Path;

use aws_lc_rs::digest::{Context, SHA256, digest};
use brownout_base::Error;
use brownout_cluster::Manifests;
use brownout_host::process::find_program;
use brownout_profiles::Profile;
use brownout_spec::{CommandLine, Setting};
use serde_json::json;

use crate::ExploreSpec;
use crate::digest::{hex, id_of};
use crate::merge::Origin;

pub(super) async fn origin(spec: &ExploreSpec, base: &Profile) -> Result<Origin, Error> {
    let setting = Setting { of_project: None, ..spec.setting.clone() };
    let paths = [&setting.to_apply()?[..], &setting.work, &spec.changes].concat();
    let manifests = Manifests::read(&paths, &setting.rendering).await?;
    let config = setting.targets.config.as_ref().and_then(|path| std::fs::read(path).ok());
    let contents = json!([manifests.objects().collect::<Vec<_>>(), config]).to_string();
    let mut families = spec.families.clone();
    families.sort();
    let options = [
        ("the subject and its cluster", json!(CommandLine::new("run").setting(&setting).masked())),
        // Its params may be secret.
        ("--profile", json!(id_of(base))),
        (
            "--change",
            json!(spec.changes.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>()),
        ),
        ("--faults", json!(families)),
        ("--within", json!(spec.within.as_secs_f64())),
        ("--reset", json!(id_of(&spec.reset))),
        ("`ignore`", json!(spec.ignore)),
        ("`skip`", json!(spec.skip)),
    ];
    Ok(Origin {
        options: options.into_iter().map(|(name, value)| (name.into(), value)).collect(),
        shard: spec.shard,
        program: program_digest(&setting),
        manifests: hex(&digest(&SHA256, contents.as_bytes())),
    })
}

/// Of the program, and of each argument that is a file, such as a script.
fn program_digest(setting: &Setting) -> String {
    let on_path = setting.command.first().and_then(find_program);
    let words = setting.command.iter().map(|word| setting.folder.join(word));
    let mut context = Context::new(&SHA256);
    for path in on_path.into_iter().chain(words).filter(|path| path.is_file()) {
        // What Brownout cannot read, the subject cannot either.
        let _ = add_file(&mut context, &path);
    }
    hex(&context.finish())
}

fn add_file(context: &mut Context, path: &Path) -> std::io::Result<()> {
    let mut file = std::fs::File::open(path)?;
    let mut buffer = vec![0; 1 << 16];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(()),
            length => context.update(&buffer[..length]),
        }
    }
}
