# Runs a command with test runners asked to report, then writes the reports to descriptor 3 as a tar.gz.
# Arguments: an empty folder to work in, the command's name, its script, and patterns of the report files that it writes itself.
#
# Our reporters write lines of outcome, file, name and error, with tabs between, to $MERGEWRIGHT_REPORTS. Each removes
# that variable as it starts, so a runner that a test starts reports nothing. Each also keeps its runner from stopping
# at the first failure, since an old one would hide every test after it.
exec 2>&1
own=$1 name=$2 script=$3 here=${0%/*}
shift 3
mkdir -p $own/reports $own/bin
export MERGEWRIGHT_REPORTS=$own/reports MERGEWRIGHT_PROGRAMS=$here

export PYTHONPATH=$here/python${PYTHONPATH:+:$PYTHONPATH}
export NODE_OPTIONS="--require=$here/node.cjs${NODE_OPTIONS:+ $NODE_OPTIONS}"
export RUBYOPT="-r$here/ruby.rb${RUBYOPT:+ $RUBYOPT}"
echo "auto_prepend_file=$here/phpunit.php" >$own/report.ini
export PHP_INI_SCAN_DIR=$PHP_INI_SCAN_DIR:$own
# A replay of cached logs has no report.
export NX_SKIP_NX_CACHE=true TURBO_FORCE=true

shims=()
for program in node go ctest; do type -P $program >/dev/null && shims+=($program); done
built=()
while IFS= read -r -d '' file; do
  case /$file in
    */pom.xml) built[0]='**/target/*-reports/TEST-*.xml' ;;
    *.gradle | *.gradle.kts) built[1]='**/build/test-results/**/TEST-*.xml' ;;
    *proj) built[2]='**/TestResults/*.trx'; export VSTestLogger=${VSTestLogger:-trx} ;;
    */Cargo.toml) is_rust=1 ;;
    *) grep -qsE '^[^#]*\b(runner|rustdoc) *=' -- "$file" && has_runner=1 ;;
  esac
done < <(git ls-files -z '*pom.xml' '*.gradle' '*.gradle.kts' '*.[cf]sproj' '*.vbproj' '*Cargo.toml' '*.cargo/config*' 2>/dev/null)
if [[ $is_rust && ! $has_runner && ! $RUSTDOC ]]; then
  shims+=(libtest mergewright-rustdoc)
  type -P cargo >/dev/null && shims+=(cargo)
  export RUSTDOC=$own/bin/mergewright-rustdoc
  for libc in GNU MUSL; do
    variable=CARGO_TARGET_${HOSTTYPE^^}_UNKNOWN_LINUX_${libc}_RUNNER
    export "$variable=${!variable:-$own/bin/libtest}"
  done
fi
for program in "${shims[@]}"; do install "$here/shim.sh" $own/bin/$program; done

# Lists the files that match, unless they are as they were committed.
uncommitted() {
  local kinds=$1
  shift
  (($#)) && git ls-files -z $kinds -- "${@/#/:(glob)}" 2>/dev/null
}
# Gradle would find its tests up to date, and write no report.
uncommitted --others "${built[@]}" | while IFS= read -r -d '' file; do rm -f -- "$file"; done
: >$own/began

PATH=$own/bin:$PATH bash -eo pipefail -c "$script" "$name" 3>&-
code=$?

# Files that the policy names replace the other reports, in which the same tests would be.
(($#)) && rm -f $own/reports/* || set -- "${built[@]}"
{
  uncommitted '--others --modified' "$@" | while IFS= read -r -d '' file; do
    [[ -f $file && ! $file -ot $own/began ]] && printf './%s\0' "$file"
  done
  for file in $own/reports/*; do [[ -e $file ]] && printf '%s\0' "$file"; done
} | tar --create --gzip --no-recursion --null --files-from=- >&3 2>/dev/null
exit $code
