//! Gives a container's user a name and a home. ssh, Java and Node look for both in `/etc/passwd`, and not in `$HOME`.

use crate::sandbox::runner::CONTAINER_HOME;

const NAME: &str = "ralph";

/// The image's `/etc/passwd`, with a line that gives `uid` the container's home folder.
pub fn passwd(of_image: &str, uid: u32, gid: u32) -> String {
    let (own, others): (Vec<&str>, Vec<&str>) = of_image.lines().partition(|line| has_id(line, uid));
    let fields: Vec<&str> = own.first().map(|line| line.split(':').collect()).unwrap_or_default();
    let name = fields.first().unwrap_or(&NAME);
    let shell = fields.get(6).unwrap_or(&"/bin/sh");
    format!("{name}:x:{uid}:{gid}::{CONTAINER_HOME}:{shell}\n{}\n", others.join("\n"))
}

/// The image's `/etc/group`, with a name for `gid`.
pub fn group(of_image: &str, gid: u32) -> String {
    let is_named = of_image.lines().any(|line| has_id(line, gid));
    if is_named { of_image.to_owned() } else { format!("{NAME}:x:{gid}:\n{of_image}") }
}

fn has_id(line: &str, id: u32) -> bool {
    line.split(':').nth(2) == Some(&id.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSWD: &str = "root:x:0:0:root:/root:/bin/bash\nnode:x:1000:1000::/home/node:/bin/bash\n";

    #[test]
    fn a_user_of_the_image_keeps_its_name_and_gets_the_home() {
        let expected = "node:x:1000:20::/tmp/worker:/bin/bash\nroot:x:0:0:root:/root:/bin/bash\n";
        assert_eq!(passwd(PASSWD, 1000, 20), expected);
    }

    #[test]
    fn any_other_id_gets_a_name() {
        assert_eq!(passwd(PASSWD, 503, 20), format!("ralph:x:503:20::/tmp/worker:/bin/sh\n{PASSWD}"));
        assert_eq!(group("root:x:0:\n", 20), "ralph:x:20:\nroot:x:0:\n");
        assert_eq!(group("root:x:0:\n", 0), "root:x:0:\n");
    }
}
