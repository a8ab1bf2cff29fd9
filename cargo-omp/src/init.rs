//! Writes the wrapper and its configuration.

use crate::project::{self, NEXT_WRAPPER, SCRIPT, SCRIPT_PATH};
use anyhow::{Context, Result, ensure};
use std::{fs, path::Path};
use toml_edit::{DocumentMut, InlineTable, Item, Value};

/// Sets `table.key`, and keeps the comment beside an old value.
fn set(config: &mut DocumentMut, [table, key]: [&str; 2], mut value: Value) -> Result<()> {
    let entries = config.entry(table).or_insert_with(toml_edit::table).as_table_like_mut();
    let slot = entries.with_context(|| format!("`{table}` is not a table"))?.entry(key).or_insert(Item::None);
    if let Some(old) = slot.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *slot = value.into();
    Ok(())
}

/// The configuration with our wrapper in it, and any other after ours.
fn configured(text: &str, root: &Path) -> Result<String> {
    let mut config: DocumentMut = text.parse()?;
    let wrapper = project::configured_wrapper(root)?;
    if let Some(other) = wrapper.filter(|it| !project::is_ours(it) && !it.as_os_str().is_empty()) {
        println!("{} now runs after omp-offload's wrapper", other.display());
        let relative = other.strip_prefix(root).ok();
        let mut value = Value::from(&*relative.unwrap_or(&other).to_string_lossy());
        if relative.is_some() {
            value = InlineTable::from_iter([("value", value), ("relative", true.into())]).into();
        }
        set(&mut config, ["env", NEXT_WRAPPER], value)?;
    }
    set(&mut config, ["build", "rustc-wrapper"], SCRIPT_PATH.into())?;
    Ok(config.to_string())
}

fn read(path: &Path) -> Result<Option<String>> {
    let text = path.exists().then(|| fs::read_to_string(path)).transpose();
    text.with_context(|| format!("cannot read {}", path.display()))
}

fn write(path: &Path, text: &str) -> Result<()> {
    if read(path)?.as_deref() == Some(text) {
        println!("{} is up to date", path.display());
        return Ok(());
    }
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    println!("wrote {}", path.display());
    Ok(())
}

pub fn run(folder: &Path) -> Result<()> {
    ensure!(
        cfg!(unix),
        "GPU code is built only on Linux: here regions run on the host, which needs no set-up"
    );
    let root = project::root(folder)?;
    // Where both exist, cargo reads the one with no extension.
    let bare = root.join(".cargo/config");
    let config = if bare.is_file() { bare } else { bare.with_extension("toml") };
    let text = configured(&read(&config)?.unwrap_or_default(), &root)
        .with_context(|| format!("{} is left as it was", config.display()))?;

    let script = root.join(SCRIPT_PATH);
    fs::create_dir_all(root.join(".cargo"))
        .with_context(|| format!("cannot make .cargo in {}", root.display()))?;
    if let Some(old) = read(&script)?.filter(|old| old != SCRIPT) {
        let backups = (1..).map(|n| script.with_extension(format!("old{n}")));
        write(&backups.into_iter().find(|backup| !backup.exists()).expect("numbers do not run out"), &old)?;
    }
    write(&script, SCRIPT)?;
    #[cfg(unix)]
    fs::set_permissions(&script, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    write(&config, &text)?;
    if let Some((problem, fix)) = project::overridden() {
        eprintln!("warning: {problem}: {fix}");
    }
    Ok(())
}
