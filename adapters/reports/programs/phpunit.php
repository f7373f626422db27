<?php
// Asks PHPUnit and Pest for a JUnit report. PHP runs this before every script, as `auto_prepend_file`.
call_user_func(function () {
    $folder = getenv('MERGEWRIGHT_REPORTS');
    $words = isset($_SERVER['argv']) ? $_SERVER['argv'] : [''];
    if (!$folder || !preg_match('~(^|/)(phpunit|pest)(\.phar)?$~', $words[0])) {
        return;
    }
    putenv('MERGEWRIGHT_REPORTS');
    unset($_SERVER['MERGEWRIGHT_REPORTS'], $_ENV['MERGEWRIGHT_REPORTS']);
    $report = "$folder/php-" . getmypid() . '.xml';

    // It writes only one such report, so the project gets a copy where it wants its own.
    $line = implode("\n", $words);
    $settings = preg_match('~\n(?:-c|--configuration)[\n=](.+)~', $line, $found) ? [$found[1]] : [];
    $settings = current(array_filter(array_merge($settings, ['phpunit.xml', 'phpunit.dist.xml', 'phpunit.xml.dist']), 'is_file'));
    $own = null;
    if (preg_match('~\n--log-junit[\n=](.+)~', $line, $found)) {
        $own = $found[1];
    } elseif ($settings) {
        $text = preg_replace('~<!--.*?-->~s', '', file_get_contents($settings));
        if (preg_match('~<(?:junit|log(?=[^>]*"junit"))\s[^>]*?(?:outputFile|target)="([^"]+)~', $text, $found)) {
            $own = $found[1][0] === '/' ? $found[1] : dirname($settings) . "/$found[1]";
        }
    }
    $own = $own && $own[0] !== '/' ? getcwd() . "/$own" : $own;
    $process = getmypid();
    register_shutdown_function(function () use ($report, $own, $process) {
        if ($own && getmypid() === $process && is_file($report)) {
            is_dir(dirname($own)) || mkdir(dirname($own), 0777, true);
            copy($report, $own);
        }
    });

    $kept = [];
    foreach ($words as $place => $word) {
        if (!preg_match('~^--(log-junit|stop-on-)~', $word) && ($place === 0 || $words[$place - 1] !== '--log-junit')) {
            $kept[] = $word;
        }
    }
    array_splice($kept, 1, 0, ['--log-junit', $report]);
    $_SERVER['argv'] = $GLOBALS['argv'] = $kept;
    $_SERVER['argc'] = $GLOBALS['argc'] = count($kept);
});
