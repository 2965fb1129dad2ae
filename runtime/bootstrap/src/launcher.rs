//! Who started this process, as its environment tells.

use lockstep_pmi::{DAEMON_FD, MAX_RANKS};

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launcher {
    Ours { socket: i32 },
    Pmi { socket: i32, rank: u32, size: u32 },
    Pmix,
    None,
}

/// Slurm numbers its own steps (batch, extern, interactive) from here up.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;

impl Launcher {
    /// Launchers nest inside Slurm's, so the inner ones are tried first. One of several processes must never
    /// be taken for a job of its own.
    pub fn detect(variable: impl Fn(&str) -> Option<String>) -> Result<Launcher> {
        let number = |name| variable(name).and_then(|text| text.parse::<u32>().ok());
        let descriptor = |name| number(name).and_then(|number| i32::try_from(number).ok());

        if let Some(socket) = descriptor(DAEMON_FD) {
            return Ok(Launcher::Ours { socket });
        }
        match number("OMPI_COMM_WORLD_SIZE") {
            Some(1) => return Ok(Launcher::None),
            Some(size) => {
                return Err(Error(format!(
                    "this program uses Lockstep, but Open MPI's mpirun started it\n\
                     help: start it with `{} -n {size} ...`",
                    crate::process::own_mpiexec()
                )));
            }
            None => {}
        }
        if let Some(socket) = descriptor("PMI_FD") {
            return match (number("PMI_RANK"), number("PMI_SIZE")) {
                (Some(rank), Some(size)) if rank < size && size <= MAX_RANKS => {
                    Ok(Launcher::Pmi { socket, rank, size })
                }
                _ => Err(Error(format!(
                    "the launcher set PMI_FD, but no valid PMI_RANK and PMI_SIZE\nhelp: start the program with `{}`",
                    crate::process::own_mpiexec()
                ))),
            };
        }
        if variable("PMIX_RANK").is_some() {
            return Ok(Launcher::Pmix);
        }
        if variable("PMI_PORT").is_some() || number("PMI_SIZE") > Some(1) {
            return Err(Error(format!(
                "the launcher offers PMI, but not on a descriptor (PMI_FD)\nhelp: start the program with `{}`",
                crate::process::own_mpiexec()
            )));
        }
        let in_step = number("SLURM_STEP_ID").is_some_and(|step| step < FIRST_SPECIAL_STEP);
        match number("SLURM_STEP_NUM_TASKS") {
            Some(tasks @ 2..) if in_step => Err(Error(format!(
                "srun started {tasks} tasks with no PMI, so they cannot find each other\n\
                 help: use `srun --mpi=pmi2 ...`, or `mpiexec ...` inside the allocation"
            ))),
            _ => Ok(Launcher::None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detect(environment: &str) -> Result<Launcher> {
        Launcher::detect(|name| {
            environment.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
        })
    }

    #[test]
    fn the_innermost_launcher_wins() {
        let step = "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 PMIX_RANK=0";
        assert_eq!(detect(step).unwrap(), Launcher::Pmix);
        let hydra = format!("{step} PMI_FD=6 PMI_RANK=1 PMI_SIZE=2");
        assert_eq!(detect(&hydra).unwrap(), Launcher::Pmi { socket: 6, rank: 1, size: 2 });
        assert_eq!(detect(&format!("{hydra} LOCKSTEP_DAEMON_FD=7")).unwrap(), Launcher::Ours { socket: 7 });
    }

    #[test]
    fn only_a_lone_process_is_a_job_of_its_own() {
        for alone in [
            "",
            "SLURM_NTASKS=4",
            "SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=4",
            "OMPI_COMM_WORLD_SIZE=1",
        ] {
            assert_eq!(detect(alone).unwrap(), Launcher::None, "{alone}");
        }
        for several in
            ["SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4", "OMPI_COMM_WORLD_SIZE=2 PMIX_RANK=0", "PMI_PORT=h:1"]
        {
            assert!(detect(several).unwrap_err().to_string().contains("mpiexec"), "{several}");
        }
    }
}
