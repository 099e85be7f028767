#!/bin/sh
# Make a site's certificates and access list, in the current folder.
#
#     sh enrol.sh broker HOST...     once: every name and address by which clients reach the broker
#     sh enrol.sh gateway NAME       NAME is gateway.name in its config
#     sh enrol.sh scada NAME         reads estimates and status, and publishes nothing
#     sh enrol.sh lab NAME           sends lab results, and reads the answers
set -eu
umask 077
days=3650

refuse() {
  echo "Error: $1" >&2
  exit 2
}

check_name() {
  case $1 in
  '' | [.-]* | *[!A-Za-z0-9_.:-]*) refuse "\"$1\" cannot be a name here; use letters, digits, _, - and dots." ;;
  esac
}

certify() { # FILE NAME OPTION...
  file=$1 subject=/CN=$2
  shift 2
  said=$(openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days $days \
    -subj "$subject" -keyout "$file.key" -out "$file.pem" -addext subjectKeyIdentifier=hash "$@" 2>&1) ||
    refuse "$file.pem cannot be made; this needs OpenSSL 3. $said"
}

issue() { # FOLDER NAME OPTION...
  folder=$1 name=$2
  shift 2
  [ ! -e "$folder/$name.pem" ] || refuse "$folder/$name.pem is there already; delete it to renew it."
  mkdir -p "$folder"
  certify "$folder/$name" "$name" -CA authority/ca.pem -CAkey authority/ca.key -addext authorityKeyIdentifier=keyid \
    -addext basicConstraints=critical,CA:FALSE -addext keyUsage=critical,digitalSignature "$@"
  cp authority/ca.pem "$folder"
}

rights() { # ROLE NAME
  echo "user $2"
  case $1 in
  gateway)
    # On MQTT 3.1.1, a gateway reads its estimates back to know that the broker has taken them.
    echo "topic readwrite softsense/$2/sensors/#"
    echo "topic readwrite softsense/$2/status"
    echo "topic readwrite softsense/$2/commission"
    echo "topic read softsense/$2/lab/+"
    echo "topic write softsense/$2/lab/+/answer"
    ;;
  scada)
    echo "topic read softsense/+/sensors/#"
    echo "topic read softsense/+/status"
    ;;
  lab)
    echo "topic write softsense/+/lab/+"
    echo "topic read softsense/+/lab/+/answer"
    ;;
  esac
}

[ $# -ge 2 ] || refuse "give a role (broker, gateway, scada or lab) and a name."
role=$1
shift
for word; do check_name "$word"; done
case $role in
broker)
  hosts=
  for host; do
    case $host in
    *:*) kind=IP ;;
    *[!0-9.]*) kind=DNS ;;
    *) kind=IP ;;
    esac
    hosts=$hosts${hosts:+,}$kind:$host
  done
  mkdir -p authority
  [ -e authority/ca.pem ] || certify authority/ca "softsense site authority" \
    -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign,cRLSign
  issue broker broker -addext extendedKeyUsage=serverAuth -addext "subjectAltName=$hosts"
  touch broker/acl
  echo "Wrote broker/, for /etc/mosquitto/softsense. Keep authority/ off the broker: its key can enrol anyone."
  ;;
gateway | scada | lab)
  [ $# = 1 ] || refuse "give one name at a time."
  [ -e broker/acl ] || refuse "there is no broker here yet; first run: sh enrol.sh broker HOST"
  [ "$1" != ca ] || refuse "ca is the authority's name; choose another."
  mkdir -p clients
  if grep -qxF "user $1" broker/acl && ! grep -qxF "# $role $1" broker/acl; then
    refuse "$1 has another role already; choose another name."
  fi
  issue "clients/$1" "$1" -addext extendedKeyUsage=clientAuth
  grep -qxF "user $1" broker/acl || printf '# %s %s\n%s\n\n' "$role" "$1" "$(rights "$role" "$1")" >>broker/acl
  echo "Wrote clients/$1/. Copy broker/acl to the broker, and reload Mosquitto."
  ;;
*) refuse "the role is \"$role\"; choose broker, gateway, scada or lab." ;;
esac
