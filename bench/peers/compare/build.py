"""Builds drivers into the cache, where every clone finds them."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent
ROOT = SOURCES.parent.parent
KAFKA_SCRIPT = ROOT / "scripts/kafka"
CACHE = Path(os.environ.get("KRING_CACHE") or Path.home() / ".cache/kring").resolve() / "peers"
# Workspaces of their own, which change with the main one.
OURS = ("kring", "mock")
JVM = (
    "-XX:+UseParallelGC",
    "-XX:-UseDynamicNumberOfCompilerThreads",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
)


def build(driver: str) -> list[str]:
    """Returns the command that runs the driver."""
    if driver in OURS:
        return [str(cargo_build(driver))]
    # Cargo goes by modification times, and would link again for each new clone.
    built = CACHE / "bin" / f"{driver}-{digest(driver)}"
    built.parent.mkdir(parents=True, exist_ok=True)
    if driver == "java":
        jars = subprocess.check_output(
            [KAFKA_SCRIPT, "classpath", "--version", "4.4.0"], text=True
        ).strip()
        if not (built / "Driver.class").exists():
            run("javac", "-proc:none", "-cp", jars, "-d", built, SOURCES / "java/Driver.java")
        return ["java", *JVM, "-cp", f"{built}:{jars}", "Driver"]
    if not built.exists():
        if driver == "franz-go":
            run("go", "build", "-C", SOURCES / driver, "-o", built)
        else:
            # Otherwise, cargo may take another clone's later build for one of these sources.
            for source in sources(driver):
                source.touch()
            shutil.copy(cargo_build(driver), built)
    return [str(built)]


def lint() -> None:
    # One by one and in release, as they are built, so that their C libraries are not built again.
    for manifest in sorted(SOURCES.glob("*/Cargo.toml")):
        cargo("clippy", manifest.parent, "--", "-D", "warnings")
    run("go", "vet", "-C", SOURCES / "franz-go")


def cargo_build(driver: str) -> Path:
    if driver in OURS and (ROOT / "Cargo.lock").exists():
        # Cargo keeps the versions that it finds here, and adds what the driver needs.
        shutil.copy(ROOT / "Cargo.lock", SOURCES / driver)
    cargo("build", SOURCES / driver)
    return CACHE / f"target/release/{driver}-driver"


def cargo(action: str, package: Path, *args: str) -> None:
    where = ("--manifest-path", package / "Cargo.toml", "--target-dir", CACHE / "target")
    run("cargo", action, "--release", *where, *args)


def run(*command: str | Path) -> None:
    subprocess.run([str(word) for word in command], check=True)


def digest(driver: str) -> str:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources(driver)))).hexdigest()[:12]


def sources(driver: str) -> list[Path]:
    files = list((SOURCES / driver).rglob("*"))
    if (SOURCES / driver / "Cargo.toml").exists():
        files += [*(SOURCES / "harness").rglob("*"), *SOURCES.glob("Cargo.*")]
    return sorted(filter(Path.is_file, files))
