package sqlitestore

import (
	"errors"
	"fmt"
)

// formatVersion is the layout of the tables. It is kept in a table of its own, since
// PRAGMA user_version belongs to the application.
const formatVersion = 1

const (
	createFormatSQL = `CREATE TABLE IF NOT EXISTS ratelimit_format (version INTEGER NOT NULL PRIMARY KEY)`
	readFormatSQL   = `SELECT coalesce(max(version), ?) FROM ratelimit_format`
	writeFormatSQL  = `REPLACE INTO ratelimit_format (version) VALUES (?)`

	// There is no index on expires_at, as it would double the pages that a charge writes.
	createStateSQL = `CREATE TABLE IF NOT EXISTS ratelimit_state (
	id         BLOB    NOT NULL PRIMARY KEY,
	namespace  TEXT    NOT NULL,
	policy     TEXT    NOT NULL,
	state      BLOB    NOT NULL,
	expires_at INTEGER NOT NULL
) WITHOUT ROWID`

	// This writes nothing. It fails if a column is missing, or if id isn't unique, in which
	// case nothing would be limited.
	tryStateSQL = `INSERT INTO ratelimit_state (id, namespace, policy, state, expires_at)
	SELECT '', '', '', '', 0 WHERE 0 ON CONFLICT (id) DO NOTHING`

	readSettingsSQL = `SELECT file, journal_mode FROM pragma_database_list, pragma_journal_mode WHERE name = 'main'`
)

// setUp checks that the store can use the database, and creates what is missing.
func (s *Store) setUp(tx *transaction) error {
	if err := s.checkSettings(tx); err != nil {
		return err
	}
	if err := claimFormat(tx); err != nil {
		return err
	}
	if err := tx.exec(createStateSQL); err != nil {
		return err
	}
	if err := tx.exec(tryStateSQL); err != nil {
		return fmt.Errorf("checking the table ratelimit_state, which must be the store's own: %w", err)
	}
	return nil
}

func (s *Store) checkSettings(tx *transaction) error {
	var file, journalMode string
	if err := tx.queryRow(readSettingsSQL).Scan(&file, &journalMode); err != nil {
		return err
	}
	if file == "" && s.db.Stats().MaxOpenConnections != 1 {
		return errors.New(`the database has no file, and with ":memory:" each connection would count alone; ` +
			"open a file, or call SetMaxOpenConns(1)")
	}
	if journalMode == "off" {
		return errors.New("journal_mode is OFF, so a write that fails couldn't be undone; use WAL")
	}
	return nil
}

// claimFormat records formatVersion, unless the file has another. It writes even if
// nothing changes, so that a read-only file is found at start-up.
func claimFormat(tx *transaction) error {
	if err := tx.exec(createFormatSQL); err != nil {
		return err
	}

	var version int
	if err := tx.queryRow(readFormatSQL, formatVersion).Scan(&version); err != nil {
		return fmt.Errorf("reading the table ratelimit_format: %w", err)
	}
	if version != formatVersion {
		return fmt.Errorf("the file is in format version %d, and this release reads only version %d; upgrade sqlitestore",
			version, formatVersion)
	}

	return tx.exec(writeFormatSQL, formatVersion)
}
