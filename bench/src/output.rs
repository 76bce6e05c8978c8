//! Where text goes: stdout, stderr, and files that appear whole or not at all.

use std::fmt::Display;
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::exit::Failure;

/// Writes results to stdout. A reader that has left, such as `head`, is not an error.
pub fn print(text: impl Display) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    match write!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::failed(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes a line of progress or advice to stderr, ignoring a failure.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Text from a file, with its control characters spelt out so that a terminal does not obey them.
pub fn escaped(text: impl Display) -> String {
    let show = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.to_string().chars().map(show).collect()
}

/// Writes each text to its output, and the summary to stdout, or to stderr if stdout is taken.
///
/// Files come first, since a stream may block. One write that fails stops no other.
pub fn publish(
    texts: &[(&Output, String)],
    notes: &[String],
    summary: &str,
) -> Result<(), Failure> {
    let (streams, files): (Vec<_>, Vec<_>) = texts.iter().partition(|(to, _)| to.is_stream());
    let mut results = Vec::from_iter(files.iter().map(|(to, text)| to.write(text)));
    notes.iter().for_each(note);
    if streams.iter().any(|(to, _)| to.is_stdout()) {
        note(summary.trim_end());
    } else {
        results.push(print(summary));
    }
    results.extend(streams.iter().map(|(to, text)| to.write(text)));
    let failures = Vec::from_iter(results.into_iter().filter_map(|it| Some(it.err()?.message)));
    if failures.is_empty() { Ok(()) } else { Err(Failure::failed(failures.join("; "))) }
}

/// A file that the command reads, or a directory of them, and the flag or key that names it.
#[derive(Clone)]
pub struct Input {
    name: String,
    path: PathBuf,
}

impl Input {
    pub fn new(name: &str, path: &Path) -> Self {
        Self { name: name.into(), path: path.to_owned() }
    }

    fn includes(&self, file: &Metadata) -> bool {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        let paths = entries.map(|entry| entry.path()).chain([self.path.clone()]);
        paths.flat_map(fs::metadata).any(|it| (it.dev(), it.ino()) == (file.dev(), file.ino()))
    }
}

/// Checks each output that is asked for, and that no two are the same.
pub fn prepare_all<const N: usize>(
    flags: [(&'static str, &Option<PathBuf>); N],
    inputs: &[Input],
) -> Result<[Option<Output>; N], Failure> {
    let mut outputs = [const { None::<Output> }; N];
    for (index, (flag, path)) in flags.into_iter().enumerate() {
        let Some(path) = path else { continue };
        let output = Output::prepare(flag, path, inputs)?;
        if let Some(earlier) = outputs.iter().flatten().find(|it| it.is_same_as(&output)) {
            return Err(Failure::usage(format!("{} and {flag} name the same file", earlier.flag)));
        }
        outputs[index] = Some(output);
    }
    Ok(outputs)
}

/// The destination that a flag names: a file, or `-` for stdout.
pub struct Output {
    flag: &'static str,
    path: PathBuf,
    /// The file that the path leads to, however it is spelt.
    target: PathBuf,
    /// Of a file that is new, before the umask.
    mode: u32,
}

impl Output {
    /// Checks, before any work is done, that the path can be written and is none of the inputs.
    pub fn prepare(flag: &'static str, path: &Path, inputs: &[Input]) -> Result<Self, Failure> {
        let output = Self { flag, path: path.to_owned(), target: resolve(path), mode: 0o666 };
        if !output.is_stream()
            && let Ok(file) = fs::metadata(&output.target)
            && let Some(Input { name, .. }) = inputs.iter().find(|input| input.includes(&file))
        {
            let path = path.display();
            return Err(Failure::usage(format!("{flag}: {path} is also read, as {name}")));
        }
        output.check_writable().map_err(|error| Failure::usage(output.write_error(&error)))?;
        Ok(output)
    }

    /// Only its owner may read a new file.
    pub fn private(self) -> Self {
        Self { mode: 0o600, ..self }
    }

    fn is_stdout(&self) -> bool {
        self.path.as_os_str() == "-"
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.is_stdout() == other.is_stdout() && self.target == other.target
    }

    fn write(&self, text: &str) -> Result<(), Failure> {
        if self.is_stdout() {
            return print(text);
        }
        let written =
            if self.is_stream() { fs::write(&self.path, text) } else { self.replace(text) };
        written.map_err(|error| Failure::failed(self.write_error(&error)))
    }

    fn check_writable(&self) -> io::Result<()> {
        if self.path.is_dir() || self.path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        if self.is_stream() {
            return Ok(());
        }
        if self.target.exists() {
            File::options().append(true).open(&self.target)?;
        }
        self.temporary(0o600)?.close()
    }

    /// Devices and pipes must be written to, not replaced.
    fn is_stream(&self) -> bool {
        self.is_stdout() || fs::metadata(&self.path).is_ok_and(|metadata| !metadata.is_file())
    }

    fn replace(&self, text: &str) -> io::Result<()> {
        let old = fs::metadata(&self.target).ok();
        // Until it has the old file's owner and mode, nobody else may open it.
        let mut temporary = self.temporary(if old.is_some() { 0o600 } else { self.mode })?;
        let file = temporary.as_file_mut();
        old.map_or(Ok(()), |old| keep_access(file, &old))?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        temporary.persist(&self.target)?;
        Ok(())
    }

    /// A new file beside the target. It is opened here so that an error does not name it.
    fn temporary(&self, mode: u32) -> io::Result<NamedTempFile> {
        let create =
            |path: &Path| File::options().write(true).create_new(true).mode(mode).open(path);
        let folder = self.target.parent().unwrap_or(&self.target);
        tempfile::Builder::new().prefix(".kring-bench-").make_in(folder, create)
    }

    fn write_error(&self, error: &io::Error) -> String {
        format!("{}: cannot write {}: {error}", self.flag, self.path.display())
    }
}

fn keep_access(file: &File, old: &Metadata) -> io::Result<()> {
    // Only root may give a file away, and only a group's members may give it to that group.
    let _ = fchown(file, None, Some(old.gid()));
    let _ = fchown(file, Some(old.uid()), None);
    file.set_permissions(old.permissions())
}

/// Follows symbolic links and `..`. For a file that does not exist yet, those of its folder.
fn resolve(path: &Path) -> PathBuf {
    let in_folder = || {
        let folder = std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?;
        Some(folder.join(path.file_name()?))
    };
    path.canonicalize().ok().or_else(in_folder).unwrap_or_else(|| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_untouched_until_it_is_replaced_whole() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("result.json");
        fs::write(&path, "old").unwrap();
        let output = Output::prepare("--json", &path, &[]).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        output.write("new").unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "new");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn an_unwritable_path_is_refused_by_flag_and_name() {
        let folder = tempfile::tempdir().unwrap();
        for path in [folder.path().join("missing/result.json"), folder.path().to_owned()] {
            let message = Output::prepare("--json", &path, &[]).err().unwrap().message;
            assert!(message.starts_with(&format!("--json: cannot write {}", path.display())));
        }
    }

    #[test]
    fn a_file_is_the_same_however_it_is_spelt() {
        let folder = tempfile::tempdir().unwrap();
        let output = |name| Output::prepare("--json", &folder.path().join(name), &[]).unwrap();
        let link = |name, to| std::os::unix::fs::symlink(to, folder.path().join(name)).unwrap();
        link("here", ".");
        assert!(output("new").is_same_as(&output("here/./new")));
        assert!(!output("new").is_same_as(&output("other")));
        output("new").write("").unwrap();
        link("alias", "new");
        assert!(output("new").is_same_as(&output("alias")));
    }
}
