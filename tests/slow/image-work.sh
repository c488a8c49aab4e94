# shellcheck shell=bash
# Work for a Debian root's programs, with output that is the same on every run.
# Inside a chroot they run as they are. Outside, $EMULATOR runs those of $ROOT.
set -euo pipefail
export LC_ALL=C.UTF-8 HOME=$PWD LD_BIND_NOW=1
run() { ${EMULATOR:+"$EMULATOR" -L "$ROOT"} "${ROOT-}/usr/bin/$1" "${@:2}"; }

run sqlite3 work.db "
  create table t(n integer primary key, word text);
  with recursive c(n) as (select 1 union all select n + 1 from c where n < 5000)
    insert into t select n, printf('%x %d', n * 7919, n % 97) from c;
  create index i on t(word);
  create virtual table f using fts5(word); insert into f select word from t;
  select count(*), sum(n), max(word) from t where word like '%a%';
  select json_group_array(n) from (select sum(n) over (order by word rows 3 preceding) n from t limit 9);
  select count(*) from f where f match '42';
  select hex(sha3(sqlar_uncompress(sqlar_compress(zeroblob(9999)), 9999)));
  vacuum; pragma integrity_check;"
echo done: sqlite3

run perl -MPOSIX -MDigest::SHA=sha256_hex -MCompress::Zlib -MStorable=dclone -MList::Util=sum -MEncode -MDB_File -e '
  my $text = join " ", map { sprintf "%x", $_ ** 2 } 1 .. 9999;
  tie my %count, "DB_File", "perl.db" or die; $count{$_}++ for $text =~ /\b(\w)/g;
  print sha256_hex(uncompress(compress($text))), crypt("word", q($6$salt)), "\n";
  print strftime("%F", gmtime 1e9), sum(@{dclone([values %count])}), encode("UTF-7", "\x{3b1}"), "\n"'
echo done: perl

export GIT_{AUTHOR,COMMITTER}_{NAME=Test,EMAIL=test@example.com,DATE='1000000000 +0000'}
git() { run git -C repository -c maintenance.auto=false --no-pager "$@"; }
run git init -q --template= -b main repository
for step in 1 2 3; do
  seq "$step" "$step" 3000 >repository/numbers
  git add numbers
  git commit -qm "Step $step"
done
git log --stat --format='%H %s'
git grep -cP '^(\d)\1+$'
git pack-objects -q --all --threads=1 pack </dev/null
git archive --format=zip HEAD | cksum
echo done: git

run openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem 2>/dev/null
coproc server { run python3 work.py serve; }
read -r port <&"${server[0]}"
run curl -fsS --noproxy '*' --compressed --cacert cert.pem --resolve "localhost:$port:127.0.0.1" "https://localhost:$port/" | cksum
wait
echo done: curl

run python3 work.py
echo done: python3
